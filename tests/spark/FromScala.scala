import io.libask.Op
import io.libask.spark.Ask
import org.apache.spark.BarrierTaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.{DataFrame, SparkSession}

object FromScala {
  def check(session: SparkSession): Unit = {
    // Scala keeps these longs unboxed, in a subclass of Tuple2.
    val pairs: RDD[(Long, Long)] = session.sparkContext.range(0, 1000, 1, 2).map(n => (n % 7, n))
    val sums: RDD[(Long, Long)] = Ask.sumByKey(pairs)
    assert(sums.map(pair => pair._1 + pair._2).collect().sorted.toSeq ==
      pairs.reduceByKey(_ + _).map(pair => pair._1 + pair._2).collect().sorted.toSeq)
    assert(Ask.countByKey(pairs).mapValues(_.toLong).collectAsMap() == pairs.countByKey())
  }

  /** Only Scala has barrier stages. Each task waits for all the others. */
  def behindBarrier(session: SparkSession): RDD[(Long, Long)] =
    session.sparkContext.range(0, 100, 1, 2).barrier().mapPartitions { numbers =>
      BarrierTaskContext.get().barrier()
      numbers.map(n => (n % 7, n))
    }

  def frameBehindBarrier(session: SparkSession): DataFrame = {
    import session.implicits._
    behindBarrier(session).toDF("k", "v")
  }

  // These only have to compile.
  def extremes(pairs: RDD[(String, Long)]): RDD[(String, (Long, Long))] =
    Ask.minByKey(pairs).join(Ask.maxByKey(pairs))

  def ofTheManual(words: RDD[String]): Unit = {
    val counts: RDD[(String, Long)] = Ask.sumByKey(words.map((_, 1L)))
  }

  def totals(frame: DataFrame): DataFrame = Ask.aggregate(frame, Array("key"), "value", Op.SUM)

  def ofColumns(frame: DataFrame): DataFrame =
    Ask.aggregate(frame, Array(frame("key") % 2), frame("value") * 2, Op.SUM)
}
