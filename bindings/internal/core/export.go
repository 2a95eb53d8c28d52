package core

import (
	"hyperdrone/internal/rounded"
	"hyperdrone/rltools/model"
)

// SourceID returns the number by which an export's header names its model.
func SourceID(handle int64) (int64, error) {
	return with(handle, func(m *model.Model) (int64, error) {
		parameters, err := rounded.Parameters(m)
		if err != nil {
			return 0, err
		}
		return int64(rounded.SourceID(m, parameters)), nil
	})
}
