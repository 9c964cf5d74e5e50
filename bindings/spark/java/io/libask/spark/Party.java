package io.libask.spark;

import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import java.util.function.BooleanSupplier;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.util.RpcUtils;

/** A task or an agent, as it talks to the driver about one generation. */
record Party(Plan plan, int generation) {
  private record Driver(SparkEnv env, RpcEndpointRef endpoint) {}

  private static volatile Driver driver;

  /** Finding it takes a round trip of its own. */
  private static RpcEndpointRef driverOf(SparkEnv env) {
    Driver known = driver;
    if (known == null || known.env() != env) {
      driver = known =
          new Driver(env, RpcUtils.makeDriverRef(Protocol.ENDPOINT, env.conf(), env.rpcEnv()));
    }
    return known.endpoint();
  }

  /** The driver hears it even if this thread was interrupted. */
  Message ask(Question question, Object... fields) {
    SparkEnv env = SparkEnv.get();
    Message message = Message.of(question, plan.id(), generation, env.executorId()).with(fields);
    boolean wasInterrupted = Thread.interrupted();
    try {
      return new Message(driverOf(env).askSync(message.words(), Scala.tagOf(String[].class)));
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** Asks again while the answer is to wait. */
  Message await(BooleanSupplier goesOn, Question question, Object... fields) {
    Message reply;
    do {
      reply = ask(question, fields);
    } while (reply.is(Answer.WAIT) && goesOn.getAsBoolean());
    return reply;
  }
}
