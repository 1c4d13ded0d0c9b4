import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs each argument as streaming SQL, set up by system properties, and prints each job's time. */
class TimeStatements {
  public static void main(String[] statements) throws Exception {
    var settings = ConfigurationUtils.createConfiguration(System.getProperties());
    var tables = TableEnvironment.create(settings);
    for (var statement : statements) {
      TableResult job = tables.executeSql(statement);
      long submitted = System.nanoTime();
      job.await();
      if (job.getJobClient().isPresent()) {
        System.out.println((System.nanoTime() - submitted) + "ns");
      }
    }
  }
}
