package io.libask.spark;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.function.Consumer;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.storage.BlockId;
import org.apache.spark.util.TaskCompletionListener;

/**
 * A map task's rows, in a file of Spark's local folders until the task ends. A task that pushes
 * from here has run all of the user's code before it pushes anything, so it may fail or straggle
 * freely.
 */
final class Spool implements PushingRdd.Source {
  private final Query query;
  private final BlockId id;
  private final File file;
  private long batches;

  Spool(Query query, PushingRdd.Source input, TaskContext context) {
    this.query = query;
    SparkEnv env = SparkEnv.get();
    var block = env.blockManager().diskBlockManager().createTempLocalBlock();
    id = block._1();
    file = block._2();
    TaskCompletionListener removal = ended -> file.delete();
    context.addTaskCompletionListener(removal);
    // Spark compresses and encrypts the stream as it does its own spills.
    try (var out = new DataOutputStream(
             env.serializerManager().wrapStream(id, new FileOutputStream(file)))) {
      input.scan(columns -> {
        try {
          columns.save(out);
          batches++;
        } catch (IOException error) {
          throw new UncheckedIOException(error);
        }
      });
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  @Override
  public void scan(Consumer<Columns> sink) {
    try (var in = new DataInputStream(
             SparkEnv.get().serializerManager().wrapStream(id, new FileInputStream(file)));
         Columns columns = new Columns(query, sink)) {
      for (long i = 0; i < batches; i++) {
        columns.load(in);
        columns.flush();
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
