package lossd_test

import (
	"os"
	"path/filepath"
	"testing"

	"lossd"
)

func TestAModelFileMayHaveAMarkButNoBadBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.json")
	save := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	save("\ufeff{\"featureNames\": [\"café\"]}")
	if name := must(lossd.LoadModel(path)).FeatureNames[0]; name != "café" {
		t.Errorf("the name is %q", name)
	}
	save("{\"featureNames\": [\"caf\xe9\"]}")
	_, err := lossd.LoadModel(path)
	refused(t, err, "INVALID_VALUE", "path")
}
