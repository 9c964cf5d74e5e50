package io.libask.spark;

import org.apache.spark.package$;
import org.apache.spark.sql.SparkSessionExtensions;
import org.slf4j.LoggerFactory;
import scala.runtime.AbstractFunction1;
import scala.runtime.BoxedUnit;

/**
 * The class for spark.sql.extensions. It must load under any Spark and any Java, so it is compiled
 * for Java 8, and touches the rest of the jar only once it knows that to fit.
 */
public final class AskExtensions extends AbstractFunction1<SparkSessionExtensions, BoxedUnit> {
  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    String obstacle = obstacle();
    if (obstacle == null) {
      AskStrategy.injectInto(extensions);
    } else {
      LoggerFactory.getLogger("io.libask.spark.Ask")
          .warn("libask leaves all queries to plain Spark: {}", obstacle);
    }
    return BoxedUnit.UNIT;
  }

  private static String obstacle() {
    String spark = package$.MODULE$.SPARK_VERSION();
    String scalaVersion = scala.util.Properties.versionNumberString();
    String java = System.getProperty("java.specification.version");
    // The compiler copies these constants to here.
    if (!spark.startsWith(BuiltFor.SPARK + ".") || !scalaVersion.startsWith(BuiltFor.SCALA + ".")) {
      return "this jar was built for Spark " + BuiltFor.SPARK + " with Scala " + BuiltFor.SCALA +
          ", and this is Spark " + spark + " with Scala " + scalaVersion;
    } else if (Double.parseDouble(java) < 17) {
      return "it needs Java 17, and this is Java " + java;
    }
    try {
      AskStrategy.requireLibrary();
      return null;
    } catch (RuntimeException error) {
      return error.getMessage();
    }
  }
}
