import java.io.Serializable;
import java.util.Iterator;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import scala.Tuple2;

/** An input that lets a test step in while a map task reads it. */
final class Words {
  /** A map task's tuples. Half of them fill several batches. */
  static final int EACH = 20_000;

  interface Hook extends Serializable {
    void run(TaskContext task) throws Exception;
  }

  private Words() {}

  static JavaPairRDD<String, Long> of(int maps) {
    return of(maps, task -> {});
  }

  static JavaPairRDD<String, Long> of(int maps, Hook midway) {
    List<Integer> numbers = IntStream.range(0, maps).boxed().toList();
    return Cluster.spark.parallelize(numbers, maps)
        .flatMapToPair(map -> new Iterator<Tuple2<String, Long>>() {
          private int at;

          @Override
          public boolean hasNext() {
            return at < EACH;
          }

          @Override
          public Tuple2<String, Long> next() {
            if (++at == EACH / 2) {
              try {
                midway.run(TaskContext.get());
              } catch (Exception error) {
                throw new IllegalStateException(error);
              }
            }
            return new Tuple2<>("w" + at % (500 + map), (at * 7919L + map) % 2001 - 900);
          }
        });
  }
}
