import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs each argument as streaming SQL, configured by system properties, and prints how long each job ran. */
class TimeStatements {
  public static void main(String[] statements) throws Exception {
    var tables = TableEnvironment.create(ConfigurationUtils.createConfiguration(System.getProperties()));
    for (var statement : statements) {
      TableResult job = tables.executeSql(statement);
      long submitted = System.nanoTime();
      job.await();
      job.getJobClient().ifPresent(client -> System.out.println((System.nanoTime() - submitted) + "ns"));
    }
  }
}
