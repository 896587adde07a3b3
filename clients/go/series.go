package lossd

import (
	"math"
	"time"

	pb "lossd/gen/lossd/v1"
)

// Time returns the moment so many days after 1970, in UTC, to the microsecond. If a request's Time
// held times, it reads those of the reply, such as an event's Start.
func Time(days float64) time.Time {
	whole, fraction := math.Modf(days)
	return time.Unix(int64(whole)*secondsADay, 0).Add(Duration(fraction)).UTC()
}

// Duration returns the length of so many days, to the microsecond. If a request's Time held times
// or durations, it reads the Period of a season in the reply.
func Duration(days float64) time.Duration {
	return time.Duration(math.Round(days*secondsADay*1e6)) * time.Microsecond
}

// timing is what the requests on a series say of its times and seasons.
type timing struct {
	Series, Time, Periods Array
	Seasons               []*pb.Season
	// Options are the seasons among the request's options.
	Options []*pb.Season
}

func timingOf(request any) timing {
	switch r := request.(type) {
	case SmoothRequest:
		return timing{r.Series, r.Time, r.Periods, r.Seasons, r.Options.GetSeasons()}
	case WatchRequest:
		return timing{r.Series, r.Time, r.Periods, r.Seasons, nil}
	}
	return timing{}
}

// seasons returns the request's Seasons, or those that its Periods give.
func (e encoder) seasons(request any) []*pb.Season {
	r, common := timingOf(request), timingOf(e.common)
	times, periods := either(r.Time, common.Time), either(r.Periods, common.Periods)
	// Beside dates, 24 could mean that many steps or that many days.
	if periods != nil && (times != nil || r.Series != nil) && isTemporal(times) != isTemporal(periods) && (r.Periods != nil || r.Seasons == nil) {
		e.refuse("Periods", "must be a []time.Duration if Time holds times or durations, and otherwise numbers")
	}
	if r.Periods == nil {
		return r.Seasons
	}
	if len(r.Seasons)+len(r.Options) > 0 {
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
