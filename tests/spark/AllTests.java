import org.junit.AfterClass;
import org.junit.BeforeClass;
import org.junit.runner.RunWith;
import org.junit.runners.Suite;

/** One cluster serves them all, since it takes longer to start than most of them to run. */
@RunWith(Suite.class)
@Suite.SuiteClasses(
    {PairsTest.class, SettingsTest.class, FramesTest.class, PlansTest.class, FaultsTest.class})
public final class AllTests {
  @BeforeClass
  public static void start() throws Exception {
    Cluster.start();
  }

  @AfterClass
  public static void stop() {
    Cluster.stop();
  }
}
