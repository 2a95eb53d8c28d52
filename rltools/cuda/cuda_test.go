package cuda

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// alone runs test in a new process with the given variables, as the driver is started only once.
func alone(t *testing.T, test func(), variables ...string) {
	t.Helper()
	const marker = "HYPERDRONE_TEST_ALONE"
	if os.Getenv(marker) != "" {
		test()
		return
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), append(variables, marker+"=1")...)
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

func needEmulator(t *testing.T) {
	t.Helper()
	if onHardware() {
		t.Skip("needs the emulator")
	}
}

func denseOn(index int, dtype rltools.DType) error {
	_, err := model.New(layers.Dense{Units: 2}, [][]int{{3}}, model.Config{Device: New(index), DType: dtype})
	return err
}

// requireRefusal tries every way to a GPU.
func requireRefusal(t *testing.T, index int, message string) {
	t.Helper()
	_, arrayErr := NewArray(index, 2)
	_, viewErr := View(index, 1<<20, 2)
	_, streamErr := Stream(index)
	for _, err := range []error{denseOn(index, rltools.Float32), arrayErr, viewErr, streamErr, SignalStream(index, 0), Synchronize(index)} {
		require.ErrorIs(t, err, rltools.ErrDevice)
		require.ErrorContains(t, err, message)
	}
}

func TestUnusableMachines(t *testing.T) {
	needEmulator(t)
	for name, c := range map[string]struct {
		variable, message string
		listed            bool
	}{
		"no_driver":  {"LD_LIBRARY_PATH=", "no NVIDIA driver is installed: libcuda.so.1", false},
		"no_GPU":     {"CUDA_EMULATOR_GPUS=0", "no CUDA GPU", false},
		"old_driver": {"CUDA_EMULATOR_DRIVER=11080", "it supports CUDA 11.8, and 12.0", false},
		"old_GPU":    {"CUDA_EMULATOR_CAPABILITY=70", "compute capability 7.0, and 7.5", true},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat("/proc/driver/nvidia"); err == nil && name == "no_driver" {
				t.Skip("a real driver is installed")
			}
			alone(t, func() {
				requireRefusal(t, 0, c.message)
				if _, err := Devices(); c.listed {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.message)
				}
			}, c.variable)
		})
	}
}

func TestWithoutAGPUEveryEntrySaysWhatDevicesDoes(t *testing.T) {
	if _, err := Devices(); err != nil {
		requireRefusal(t, 0, err.Error())
	} else {
		require.NoError(t, denseOn(0, rltools.Float32))
	}
}

func TestImportLeavesTheDriverAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	alone(t, func() {
		loaded := func() bool {
			maps, err := os.ReadFile("/proc/self/maps")
			require.NoError(t, err)
			return strings.Contains(string(maps), "libcuda.so")
		}
		require.Equal(t, "cuda:3", New(3).Name())
		require.False(t, loaded())
		if _, err := Devices(); err == nil {
			require.True(t, loaded())
		}
	})
}

func TestDevicesAndBadIndices(t *testing.T) {
	bareDevice(t)
	devices, err := Devices()
	require.NoError(t, err)
	for i, info := range devices {
		require.Equal(t, New(i).Name(), info.Name)
		require.NotEmpty(t, info.Model)
		require.Greater(t, info.MemoryBytes, int64(1<<30))
	}
	for _, index := range []int{-1, len(devices), 1 << 16} {
		requireRefusal(t, index, "there is no "+New(index).Name())
	}
}

func TestFloat64IsRefusedByName(t *testing.T) {
	err := denseOn(0, rltools.Float64)
	require.ErrorIs(t, err, rltools.ErrDevice)
	require.ErrorContains(t, err, "cuda:0 does not support float64")
}

func TestAnIllegalAddressLasts(t *testing.T) {
	needEmulator(t) // compute-sanitizer would report it.
	alone(t, func() {
		d := bareDevice(t)
		a := allocated(t, d, 4)
		d.Free(a)
		d.Fill(a.Buffer, 1)
		require.NoError(t, d.Finish())
		for _, err := range []error{Synchronize(0), d.Finish(), d.Finish(), denseOn(0, rltools.Float32)} {
			require.ErrorIs(t, err, rltools.ErrDevice)
			require.ErrorContains(t, err, "until the process restarts")
		}
	})
}

func TestChoosingCuBLAS(t *testing.T) {
	needEmulator(t)
	for name, c := range map[string]struct {
		variable, failure string
		found             bool
	}{
		"off":       {"HYPERDRONE_CUBLAS=0", "", false},
		"named":     {"HYPERDRONE_CUBLAS=libcublas.so.12", "", true},
		"misnamed":  {"HYPERDRONE_CUBLAS=libm.so.6", `HYPERDRONE_CUBLAS is "libm.so.6"`, false},
		"no_handle": {"CUDA_EMULATOR_BLAS=missing", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			alone(t, func() {
				d := bareDevice(t)
				require.Equal(t, c.found, d.hasBLAS())
				if err := d.Finish(); c.failure == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.failure)
				}
			}, c.variable)
		})
	}
}

func TestGemmIsRowMajorAndTakesItsTurn(t *testing.T) {
	d := bareDevice(t)
	if !d.hasBLAS() {
		require.True(t, onHardware())
		t.Skip("cuBLAS is not installed")
	}
	all := allocated(t, d, 16)
	a, b, c := all.Slice(0, 6), all.Slice(6, 6), all.Slice(12, 4)
	d.Upload(all.Buffer, rltools.NewTensor([]float32{1, 2, 3, 4, 5, 6, 1, 0, 2, 0, 1, 0}))
	d.Fill(c, 100)
	d.gemm(driver.Gemm{TransB: true, M: 2, N: 2, K: 3, A: a.Address(), B: b.Address(), C: c.Address(), LDA: 3, LDB: 3, LDC: 2, Beta: 1})
	require.Equal(t, []float32{107, 102, 116, 105}, fetched(t, d, c))
	d.Free(all)
}

// bareDevice opens the first GPU after releasing what earlier tests left, which would disturb the counters.
func bareDevice(t *testing.T) *device {
	t.Helper()
	d := openGPU(t)
	d.reclaim()
	return d
}

// allocated returns memory that lasts as long as the test.
func allocated(t *testing.T, d *device, n int) backend.Allocation {
	t.Helper()
	a, err := d.Alloc(n)
	require.NoError(t, err)
	t.Cleanup(func() { runtime.KeepAlive(a) })
	return a
}

func fetched(t *testing.T, d *device, b backend.Buffer) []float32 {
	t.Helper()
	values := make([]float32, b.Len())
	d.Download(rltools.NewTensor(values), b)
	require.NoError(t, d.Finish())
	return values
}
