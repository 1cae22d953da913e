package methods

import (
	"fmt"
	"testing"

	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

func TestABatchCostsByItsNamesReadingsAndSize(t *testing.T) {
	for _, c := range []struct{ readings, names, size, want int }{
		{1, 1, 100, 0}, {1000, 1, 60 << 10, 80}, {1000, 256, 60 << 10, 335}, {64, 1, 1 << 20, 1025},
	} {
		var batch report.Batch
		for i := range c.readings {
			batch.Readings = append(batch.Readings, report.Reading{Name: fmt.Sprint(i % c.names)})
		}
		if cost := batchCost(batch, c.size); cost != c.want {
			t.Errorf("%+v costs %d", c, cost)
		}
	}
}
