package io.libask.spark;

import java.util.ArrayList;
import java.util.List;
import scala.collection.immutable.List$;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** What Spark's Scala interfaces ask of Java, in terms that Scala 2.12 and 2.13 share. */
final class Scala {
  private Scala() {}

  static <T> ClassTag<T> tagOf(Class<?> type) {
    return ClassTag$.MODULE$.apply(type);
  }

  static <T> scala.collection.immutable.List<T> seqOf(List<? extends T> list) {
    scala.collection.immutable.List<T> seq = List$.MODULE$.empty();
    for (int i = list.size() - 1; i >= 0; i--) {
      seq = seq.<T>$colon$colon(list.get(i));
    }
    return seq;
  }

  static <T> scala.collection.immutable.List<T> nil() {
    return List$.MODULE$.empty();
  }

  static <T> List<T> listOf(scala.collection.Iterable<T> seq) {
    List<T> list = new ArrayList<>();
    seq.foreach(list::add);
    return list;
  }

  /** Spark must see its own exceptions unwrapped, and Java takes some of them for checked. */
  @SuppressWarnings("unchecked")
  static <E extends Throwable> RuntimeException raise(Throwable error) throws E {
    throw(E) error;
  }
}
