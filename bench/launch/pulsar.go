package launch

import (
	"context"
	"net/http"
	"path/filepath"
	"time"
)

// PulsarVersion is the Apache Pulsar that is run, and PulsarAddress where it listens.
const (
	PulsarVersion = "4.2.4"
	PulsarAddress = "127.0.0.1:6650"
)

var pulsar = javaPeer{
	name: "pulsar", group: "org.apache.pulsar", version: PulsarVersion, parent: "pulsar", artifacts: []string{"pulsar-broker"},
	opens: []string{
		"java.base/java.io", "java.base/java.lang", "java.base/java.nio", "java.base/java.util.zip", "java.base/sun.net",
		"java.base/jdk.internal.misc", "java.base/jdk.internal.platform",
		"java.management/sun.management", "jdk.management/com.sun.management.internal",
	},
}

var pulsarSettings = []string{
	// As shipped, standalone acknowledges a message without syncing it.
	"journalSyncData=true", "journalWriteData=true", "journalMaxGroupWaitMSec=1",
	// The default makes a consumer at the end of its topic wait 10 ms.
	"managedLedgerNewEntriesCheckDelayInMillis=0",
	// One broker and one bookie, on loopback.
	"clusterName=standalone", "brokerServicePort=6650", "webServicePort=8080",
	"bindAddress=127.0.0.1", "advertisedAddress=127.0.0.1", "listeningInterface=lo", "allowLoopback=true",
	"managedLedgerDefaultEnsembleSize=1", "managedLedgerDefaultWriteQuorum=1", "managedLedgerDefaultAckQuorum=1",
	"loadBalancerEnabled=false", "loadManagerClassName=org.apache.pulsar.broker.loadbalance.NoopLoadManager",
	"ledgerStorageClass=org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage",
	// Neither an idle topic nor a well-filled disk should end a run.
	"brokerDeleteInactiveTopicsEnabled=false", "diskUsageWarnThreshold=0.99", "diskUsageThreshold=0.99",
}

// InstallPulsar downloads Pulsar unless it is cached.
func InstallPulsar(ctx context.Context) error {
	_, err := pulsar.install(ctx)
	return err
}

// StartPulsar runs a standalone Pulsar that syncs its journal, and returns once it serves public/default.
func StartPulsar(ctx context.Context, dir string) (*Process, error) {
	if err := writeLines(filepath.Join(dir, "pulsar.conf"), pulsarSettings...); err != nil {
		return nil, err
	}
	process, err := pulsar.start(ctx, dir, "pulsar", "-Xms2g", "-Xmx2g", "-XX:MaxDirectMemorySize=4g",
		"org.apache.pulsar.PulsarStandaloneStarter", "--config", "pulsar.conf",
		"--metadata-dir", "metadata", "--bookkeeper-dir", "bookkeeper", "--no-functions-worker", "--no-stream-storage")
	if err != nil {
		return nil, err
	}
	err = process.Await(ctx, 200*time.Millisecond, func() error {
		_, err := call(ctx, http.MethodGet, "http://127.0.0.1:8080/admin/v2/namespaces/public/default", nil)
		return err
	})
	if err != nil {
		process.Kill()
		return nil, err
	}
	return process, nil
}
