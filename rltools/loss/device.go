package loss

import (
	"slices"
	"sync"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/cuda"
)

// workspace is an opened device, with a buffer for copying host tensors to a GPU.
type workspace struct {
	backend.Device
	kind
	spare backend.Allocation
}

type kind struct {
	home  backend.Place
	dtype rltools.DType
}

// idle holds unused workspaces, so that a repeated call allocates nothing.
var idle struct {
	sync.Mutex
	workspaces []*workspace
}

func acquire(k kind) (*workspace, error) {
	idle.Lock()
	for i, s := range idle.workspaces {
		if s.kind == k {
			idle.workspaces = slices.Delete(idle.workspaces, i, i+1)
			idle.Unlock()
			return s, nil
		}
	}
	idle.Unlock()
	provider := cpu.New().(backend.Provider)
	if k.home != backend.OnHost {
		provider = cuda.New(int(k.home) - 1).(backend.Provider)
	}
	device, err := provider.Open(k.dtype)
	return &workspace{Device: device, kind: k}, err
}

func (s *workspace) release() {
	idle.Lock()
	idle.workspaces = append(idle.workspaces, s)
	idle.Unlock()
}

// stage copies op's target and weights to the device, if they are not there.
func (s *workspace) stage(op *backend.Loss, target, weights rltools.Tensor) error {
	if s.home == backend.OnHost {
		return nil
	}
	split := backend.Align(target.Len())
	if backend.PlaceOf(target) == s.home {
		split = 0
	}
	if size := split + weights.Len(); size > s.spare.Len() {
		spare, err := s.Alloc(size)
		if err != nil {
			return err
		}
		s.Free(s.spare)
		s.spare = spare
	}
	op.Target = backend.Fetch(s.Device, s.home, s.spare.Buffer, op.Target, backend.PlaceOf(target))
	op.Weights = backend.Fetch(s.Device, s.home, s.spare.Slice(split, weights.Len()), op.Weights, backend.PlaceOf(weights))
	return nil
}

// onHost returns t, which has one number for each row, or a copy on the host, so that its values
// can be checked.
func (s *workspace) onHost(t rltools.Tensor) rltools.Tensor {
	if backend.PlaceOf(t) == backend.OnHost || t.Len() == 0 {
		return t
	}
	host := memory.NewTensor(t.DType(), t.Len())
	s.Download(host, backend.Borrow(t))
	return host
}
