package stack

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"wfarchive/internal/freeport"
)

const (
	seaweedPackage = "seaweedfs=4.18"
	s3Identities   = `{"identities": [{"name": "wfarchive", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
		"credentials": [{"accessKey": "wfarchive", "secretKey": "` + Password + `"}]}]}`
)

// StartS3 starts SeaweedFS, whose URL names a prefix in an empty bucket.
func StartS3(ctx context.Context) (*Server, error) {
	bin, err := Conda(ctx, seaweedPackage)
	if err != nil {
		return nil, err
	}
	services := []string{"s3", "filer", "master", "volume"}
	return StartProgram(ctx, "s3", 2*len(services), func(dir string, ports []freeport.Port) (Program, error) {
		command := []string{
			"env", "AWS_EC2_METADATA_DISABLED=true", filepath.Join(bin, "weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
			"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.preStopSeconds=0",
			"-filer.localSocket=filer.sock", "-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
		}
		for i, service := range services {
			command = append(command,
				fmt.Sprintf("-%s.port=%d", service, ports[i].Number), fmt.Sprintf("-%s.port.grpc=%d", service, ports[len(services)+i].Number))
		}
		return Program{
			URL:     "s3://wfarchive:" + Password + "@" + ports[0].Addr() + "/bucket/archive?tls=false",
			Command: command,
			// A folder under /buckets is a bucket, and the filer asks for no signature.
			Ready: func(ctx context.Context) error { return post(ctx, "http://"+ports[1].Addr()+"/buckets/bucket/") },
		}, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(s3Identities), 0o600)
	})
}

func post(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated && response.StatusCode != http.StatusConflict {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}
