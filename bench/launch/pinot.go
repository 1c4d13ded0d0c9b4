package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// PinotVersion is the Apache Pinot that is run. It dates from 2022.
const PinotVersion = "0.11.0"

const (
	pinotZooKeeper  = "127.0.0.1:2181"
	pinotController = "http://127.0.0.1:9000"
	pinotBroker     = "http://127.0.0.1:8000"
	pinotMain       = "org.apache.pinot.tools.admin.PinotAdministrator"
)

var pinot = javaPeer{
	name: "pinot", group: "org.apache.pinot", version: PinotVersion, parent: "pinot", artifacts: []string{"pinot-tools"},
	// Unused, and some depend on jars that Maven Central lacks.
	excluded: []string{"pinot-kinesis", "pinot-orc", "pinot-protobuf", "pinot-s3"},
	opens: []string{
		"java.base/java.lang", "java.base/java.lang.reflect", "java.base/java.nio", "java.base/java.util",
		"java.base/jdk.internal.misc", "java.base/jdk.internal.ref", "java.base/sun.nio.ch",
	},
}

// Pinot is a running controller, broker and server in one JVM, with ZooKeeper in another.
type Pinot struct {
	*Process
	zooKeeper *Process
	// SegmentDir holds the segments that the server queries.
	SegmentDir string
}

// InstallPinot downloads Pinot unless it is cached.
func InstallPinot(ctx context.Context) error {
	_, err := pinot.install(ctx)
	return err
}

// StartPinot returns once the processes have started; CreateTable waits for them to be ready.
func StartPinot(ctx context.Context, dir string) (*Pinot, error) {
	p := &Pinot{SegmentDir: filepath.Join(dir, "segments")}
	configs, err := p.writeConfigs(dir)
	if err != nil {
		return nil, err
	}
	const stayUp = "-Dpinot.admin.system.exit=false"
	p.zooKeeper, err = pinot.start(ctx, dir, "zookeeper", "-Xmx256m", stayUp,
		pinotMain, "StartZookeeper", "-zkPort", "2181", "-dataDir", filepath.Join(dir, "zookeeper"))
	if err != nil {
		return nil, err
	}
	p.Process, err = pinot.start(ctx, dir, "pinot", append([]string{
		"-Xms6g", "-Xmx6g", "-XX:MaxDirectMemorySize=8g", stayUp, "-Dio.grpc.netty.shaded.io.netty.tryReflectionSetAccessible=true",
		pinotMain, "StartServiceManager", "-zkAddress", pinotZooKeeper, "-clusterName", "bench", "-bootstrapConfigPaths",
	}, configs...)...)
	if err != nil {
		p.zooKeeper.Kill()
		return nil, err
	}
	return p, nil
}

// writeConfigs names every host, since Pinot would otherwise try to learn its address from a route to the outside.
func (p *Pinot) writeConfigs(dir string) (paths []string, err error) {
	for _, role := range [][]string{
		{
			"pinot.service.role=CONTROLLER", "controller.host=127.0.0.1", "controller.vip.host=127.0.0.1", "controller.port=9000",
			"controller.zk.str=" + pinotZooKeeper, "controller.helix.cluster.name=bench",
			"controller.data.dir=" + filepath.Join(dir, "controller"),
		},
		{"pinot.service.role=BROKER", "pinot.broker.hostname=127.0.0.1", "pinot.broker.client.queryPort=8000", "pinot.broker.timeoutMs=120000"},
		{
			"pinot.service.role=SERVER", "pinot.server.netty.host=127.0.0.1", "pinot.server.query.executor.timeout=120000",
			"pinot.server.instance.dataDir=" + p.SegmentDir, "pinot.server.instance.segmentTarDir=" + filepath.Join(dir, "tars"),
			// By default it ignores the rows of all but 100,000 groups in a segment.
			"pinot.server.query.executor.num.groups.limit=10000000",
		},
	} {
		path := filepath.Join(dir, fmt.Sprintf("role-%d.conf", len(paths)))
		common := []string{"pinot.zk.server=" + pinotZooKeeper, "pinot.cluster.name=bench", "pinot.set.instance.id.to.hostname=true"}
		if err := writeLines(path, append(common, role...)...); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// Kill ends both processes.
func (p *Pinot) Kill() {
	p.Process.Kill()
	p.zooKeeper.Kill()
}

// CreateTable creates an offline table with a schema of the same name, once Pinot is ready to.
func (p *Pinot) CreateTable(ctx context.Context, name string, fields []PinotField, invertedIndexes []string) error {
	type object = map[string]any
	schema := object{"schemaName": name, "dimensionFieldSpecs": fields}
	table := object{
		"tableName": name, "tableType": "OFFLINE", "tenants": object{}, "metadata": object{},
		"segmentsConfig":   object{"schemaName": name, "replication": "1"},
		"tableIndexConfig": object{"loadMode": "MMAP", "invertedIndexColumns": invertedIndexes},
	}
	return p.Await(ctx, 500*time.Millisecond, func() error {
		if _, err := postJSON(ctx, pinotController+"/schemas", schema); err != nil {
			return err
		}
		_, err := postJSON(ctx, pinotController+"/tables", table)
		return err
	})
}

// PinotField is a column of a Pinot schema.
type PinotField struct {
	Name     string `json:"name"`
	DataType string `json:"dataType"`
}

// Ingest has the controller make a CSV file into one segment. The server takes it up a little later.
func (p *Pinot) Ingest(ctx context.Context, table, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var head bytes.Buffer
	form := multipart.NewWriter(&head)
	if _, err := form.CreateFormFile("file", filepath.Base(path)); err != nil {
		return err
	}
	body := io.MultiReader(&head, file, bytes.NewBufferString("\r\n--"+form.Boundary()+"--\r\n"))
	settings := fmt.Sprintf(`{"inputFormat": "csv", "segmentNameGenerator.configs.segment.name.postfix": %q}`, filepath.Base(path))
	query := url.Values{"tableNameWithType": {table + "_OFFLINE"}, "batchConfigMapStr": {settings}}
	_, err = call(ctx, http.MethodPost, pinotController+"/ingestFromFile?"+query.Encode(), body, "Content-Type", form.FormDataContentType())
	return err
}

// Query returns the rows of a query's answer.
func (p *Pinot) Query(ctx context.Context, sql string) ([][]any, error) {
	text, err := postJSON(ctx, pinotBroker+"/query/sql", map[string]string{"sql": sql})
	if err != nil {
		return nil, err
	}
	var answer struct {
		ResultTable struct{ Rows [][]any }
		Exceptions  []struct{ Message string }
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return nil, err
	}
	if len(answer.Exceptions) > 0 {
		return nil, fmt.Errorf("pinot: %s", answer.Exceptions[0].Message)
	}
	return answer.ResultTable.Rows, nil
}
