package dump

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// batchBytes is how much text is decoded while the next as much is read.
const batchBytes = 512 << 10

// batch is values that are decoded on all cores at once, and then kept in their order.
type batch struct {
	values   []*value
	bytes    int
	decoding sync.WaitGroup
}

// take queues a value that lies this deep within others. It owns raw from now on.
func (f *objectFile) take(raw []byte, depth int) error {
	f.filling.values = append(f.filling.values, &value{raw: raw, depth: depth})
	if f.filling.bytes += len(raw); f.filling.bytes < batchBytes {
		return nil
	}
	return f.advance()
}

// advance begins to decode the batch that was being filled, and meanwhile keeps the one before it.
func (f *objectFile) advance() error {
	earlier, full := f.decoding, f.filling
	f.decoding, f.filling = full, &batch{}
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(full.values)) {
		full.decoding.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(full.values)); i = next.Add(1) - 1 {
				f.decode(full.values[i])
			}
		})
	}
	earlier.decoding.Wait()
	for _, v := range earlier.values {
		f.keep(v)
	}
	return f.dump.checkMemory()
}

// flush keeps all that has been taken.
func (f *objectFile) flush() error {
	_ = f.advance() // the second tells the same
	return f.advance()
}
