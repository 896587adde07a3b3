package lossd

import (
	"context"
	"time"

	pb "lossd/gen/lossd/v1"
)

// SmoothRequest is a series to split into trend, seasons and noise. Only Series is required.
type SmoothRequest struct {
	// Series holds NaN in a gap. Time rises, and defaults to 0, 1, 2 and so on.
	Series, Time Array
	// Periods holds the length of each season, in the unit of Time. It must be a []time.Duration
	// if Time holds times or durations.
	Periods Array
	// Horizon is the number of points to forecast.
	Horizon uint32
	// Options holds any other setting, such as Trend.
	Options *pb.SmoothRequest
}

// Smoothed is a series split into its parts. Outliers and Shifts are places in the series.
type Smoothed struct {
	Fitted, Trend, Seasonal, OutlierScores []float64
	Outliers, Shifts                       []int
	// ForecastInterval is where new observations will lie.
	Forecast         []float64
	ForecastInterval Interval
	// Reply has the rest, such as the noises and the states.
	Reply *pb.SmoothResponse
}

// Smooth finds the trend, the seasons, the outliers and the level shifts of a series, and forecasts it.
func (c *Client) Smooth(ctx context.Context, request SmoothRequest) (*Smoothed, error) {
	message, err := request.message(request)
	if err != nil {
		return nil, err
	}
	return c.smooth(ctx, message)
}

// SmoothBatch answers each item. The fields of common stand wherever an item lacks them.
func (c *Client) SmoothBatch(ctx context.Context, common SmoothRequest, items []SmoothRequest) ([]Result[*Smoothed], error) {
	encode := func(item SmoothRequest) (*pb.SmoothRequest, error) { return item.message(common) }
	together := func(ctx context.Context, common *pb.SmoothRequest, items []*pb.SmoothRequest) ([]Result[*Smoothed], error) {
		reply, err := c.Structures.SmoothBatch(ctx, &pb.SmoothBatchRequest{Common: common, Requests: items})
		return mapped(reply.GetResults(), func(own *pb.SmoothResult) Result[*Smoothed] {
			return resultOf(own.GetError(), own.GetResponse(), smoothed)
		}), err
	}
	return batch[SmoothRequest, *pb.SmoothRequest, *Smoothed]{encode, together, c.smooth}.run(ctx, c, common, items)
}

func (r SmoothRequest) message(common SmoothRequest) (*pb.SmoothRequest, error) {
	e := &encoder{}
	request := &pb.SmoothRequest{Series: e.tensor("series", r.Series), Time: e.tensor("time", r.Time), Horizon: r.Horizon}
	times, periods := either(r.Time, common.Time), either(r.Periods, common.Periods)
	// Beside dates, 24 could mean that many steps or that many days.
	if periods != nil && (times != nil || r.Series != nil) && isTemporal(times) != isTemporal(periods) {
		e.refuse("Periods", "must be a []time.Duration if Time holds times or durations, and otherwise numbers")
	}
	lengths := r.Periods
	if whole, are := lengths.([]int); are {
		lengths = mapped(whole, func(period int) float64 { return float64(period) })
	}
	if tensor := e.tensor("Periods", lengths); tensor.GetDtype() == pb.Dtype_DTYPE_FLOAT64 {
		request.Seasons = mapped(decoded(tensor).Float64, func(period float64) *pb.Season { return &pb.Season{Period: period} })
	} else if tensor != nil {
		e.refuse("Periods", "is a %T; it must be a []float64, []int or []time.Duration", lengths)
	}
	if r.Periods != nil && len(r.Options.GetSeasons()) > 0 {
		e.refuse("Periods", "is set together with Options.Seasons; give one or the other")
	}
	request = withOptions(e, request, r.Options)
	return request, e.err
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

func (c *Client) smooth(ctx context.Context, request *pb.SmoothRequest) (*Smoothed, error) {
	reply, err := c.Structures.Smooth(ctx, request)
	if err != nil {
		return nil, err
	}
	return smoothed(reply), nil
}

func smoothed(reply *pb.SmoothResponse) *Smoothed {
	ends := reply.ForecastInterval
	return &Smoothed{
		Fitted:           decoded(reply.Fitted).Float64,
		Trend:            decoded(reply.Trend).Float64,
		Seasonal:         decoded(reply.Seasonal).Float64,
		OutlierScores:    decoded(reply.OutlierScores).Float64,
		Outliers:         ints(reply.Outliers),
		Shifts:           ints(reply.Shifts),
		Forecast:         decoded(reply.Forecast).Float64,
		ForecastInterval: Interval{decoded(ends.GetLower()).Float64, decoded(ends.GetUpper()).Float64},
		Reply:            reply,
	}
}
