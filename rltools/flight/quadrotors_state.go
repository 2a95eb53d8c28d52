package flight

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim"
)

// A saved state is stateMagic, a byte for the version, a gob stream of a savedBatch and then a savedFlight for each
// drone, and the CRC-32 of all that. Gob matches fields by name, so they may be added or moved, but not renamed.
const stateMagic, stateVersion = "quadrotors", 1

type savedBatch struct {
	Airframe Airframe
	Options  Options
	Drones   int
	Begun    bool
	Noise    []sim.Stream
}

type savedFlight struct {
	State             sim.Snapshot
	Random            rand.PCG
	JumpAt, PathStart int
	OnPath, Ended     bool
}

// MarshalBinary returns all of the drones' state, with their random streams.
func (q *Quadrotors) MarshalBinary() ([]byte, error) {
	w := q.world
	data := bytes.NewBuffer(append([]byte(stateMagic), stateVersion))
	encoder := gob.NewEncoder(data)
	if err := encoder.Encode(&savedBatch{w.airframe, w.Options, len(q.ended), q.begun, w.Streams()}); err != nil {
		return nil, fault.New(rltools.ErrInternal, "%w", err)
	}
	for i, f := range w.flights {
		if err := encoder.Encode(&savedFlight{w.Snapshot(i), *f.source, f.jumpAt, f.pathStart, f.onPath, q.ended[i]}); err != nil {
			return nil, fault.New(rltools.ErrInternal, "%w", err)
		}
	}
	return binary.LittleEndian.AppendUint32(data.Bytes(), crc32.ChecksumIEEE(data.Bytes())), nil
}

// UnmarshalBinary restores a saved state, so that the drones continue exactly as the saved ones would. They must
// have been made with the same airframe, number and options, though the seed may differ. After an error they are
// unchanged.
func (q *Quadrotors) UnmarshalBinary(data []byte) error {
	stream, err := unwrapState(data)
	if err != nil {
		return err
	}
	decoder := gob.NewDecoder(bytes.NewReader(stream))
	var batch savedBatch
	if err := decoder.Decode(&batch); err != nil {
		return badState("is damaged: %v", err)
	}
	if err := q.checkSame(&batch); err != nil {
		return err
	}
	w, err := newWorld(q.world.setting, batch.Drones, 0)
	if err != nil {
		return err
	}
	if err := w.SetStreams(batch.Noise); err != nil {
		return badState("is damaged: %v", err)
	}
	ended := make([]bool, batch.Drones)
	for i := range ended {
		var f savedFlight
		if err = decoder.Decode(&f); err == nil {
			err = w.restore(i, &f)
		}
		if err != nil {
			return badState("is damaged: drone %d: %v", i, err)
		}
		ended[i] = f.Ended
	}
	*q = Quadrotors{world: w, ended: ended, begun: batch.Begun}
	return nil
}

func badState(format string, args ...any) error {
	return fault.New(rltools.ErrFile, "the drones' saved state "+format, args...)
}

// unwrapState returns the gob stream.
func unwrapState(data []byte) ([]byte, error) {
	start, end := len(stateMagic)+1, len(data)-crc32.Size
	switch {
	case end < start || !bytes.HasPrefix(data, []byte(stateMagic)):
		return nil, badState("is damaged, or is another environment's")
	case data[start-1] != stateVersion:
		return nil, badState("has version %d, and this release reads version %d", data[start-1], stateVersion)
	case crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]):
		return nil, badState("is damaged: its checksum is wrong")
	}
	return data[start:end], nil
}

func (q *Quadrotors) checkSame(batch *savedBatch) error {
	switch w, o := q.world, batch.Options; {
	case w == nil:
		return fault.New(rltools.ErrCallOrder, "make the drones with NewQuadrotors first")
	case batch.Drones != len(q.ended):
		return badState("is for %d drones, not %d", batch.Drones, len(q.ended))
	case batch.Airframe != w.airframe:
		return badState("is for another airframe, or other ranges")
	case !slices.Equal(o.Path, w.Path):
		return badState("is for another path")
	case o.Tasks != w.Tasks:
		return badState("is for the tasks %+v, not %+v", o.Tasks, w.Tasks)
	case o.Costs != w.Costs:
		return badState("is for the costs %+v, not %+v", o.Costs, w.Costs)
	case o.Seconds != w.Seconds:
		return badState("is for flights of %g seconds, not %g", o.Seconds, w.Seconds)
	}
	return nil
}

func (w *world) restore(i int, f *savedFlight) error {
	if f.State.Age > inSteps(w.Seconds) {
		return badOption("it has flown for longer than a flight lasts")
	}
	if f.OnPath && (f.PathStart < 0 || f.PathStart >= len(w.path)) {
		return badOption("it began outside the path")
	}
	w.flights[i] = flight{sampler: samplerFrom(f.Random), jumpAt: f.JumpAt, onPath: f.OnPath, pathStart: f.PathStart}
	return w.Restore(i, f.State)
}
