package io.libask.spark;

import java.util.List;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** What Spark's Scala interfaces ask of Java. */
final class Scala {
  private Scala() {}

  static <T> ClassTag<T> tagOf(Class<?> type) {
    return ClassTag$.MODULE$.apply(type);
  }

  static <T> Seq<T> seqOf(List<T> list) {
    return CollectionConverters.asScala(list).toList();
  }

  static <T> List<T> listOf(Seq<T> seq) {
    return CollectionConverters.asJava(seq);
  }

  /** Spark must see its own exceptions unwrapped, and Java takes some of them for checked. */
  @SuppressWarnings("unchecked")
  static <E extends Exception> RuntimeException raise(Exception error) throws E {
    throw(E) error;
  }
}
