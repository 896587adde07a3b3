package lossd

import (
	"time"

	pb "lossd/gen/lossd/v1"
)

// seasons returns the request's Seasons, or those that its Periods give.
func (e encoder) seasons(r SmoothRequest) []*pb.Season {
	common, _ := e.common.(SmoothRequest)
	times, periods := either(r.Time, common.Time), either(r.Periods, common.Periods)
	// Beside dates, 24 could mean that many steps or that many days.
	if periods != nil && (times != nil || r.Series != nil) && isTemporal(times) != isTemporal(periods) && (r.Periods != nil || r.Seasons == nil) {
		e.refuse("Periods", "must be a []time.Duration if Time holds times or durations, and otherwise numbers")
	}
	if r.Periods == nil {
		return r.Seasons
	}
	if len(r.Seasons)+len(r.Options.GetSeasons()) > 0 {
		e.refuse("Periods", "is set together with Seasons; give one or the other")
	}
	lengths := decoder{e.err}.vector(e.tensor("Periods", r.Periods))
	return mapped(lengths, func(period float64) *pb.Season { return &pb.Season{Period: period} })
}

func either(own, common Array) Array {
	if own == nil {
		return common
	}
	return own
}

func isTemporal(array Array) bool {
	switch array.(type) {
	case []time.Time, []time.Duration:
		return true
	default:
		return false
	}
}
