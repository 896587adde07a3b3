package lossd

import (
	"context"
	"io"

	pb "lossd/gen/lossd/v1"
)

// fit streams the rows if they do not fit a message.
func (c *Client) fit(ctx context.Context, request *pb.FitRequest) (reply *pb.FitResponse, err error) {
	settings, data := separate(request)
	if data.size() <= chunkBytes {
		return c.Fits.Fit(ctx, request)
	}
	count, err := data.count()
	if err != nil {
		return nil, err
	}
	err = c.retrying(ctx, func(ctx context.Context) (err error) {
		reply, err = c.upload(ctx, &pb.FitHeader{Rows: uint32(count), Request: settings}, data)
		return err
	})
	return reply, err
}

func (c *Client) upload(ctx context.Context, header *pb.FitHeader, data rows) (*pb.FitResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Fits.FitStream(ctx)
	if err != nil {
		return nil, err
	}
	// When the server ends the call, a send gives only EOF, and it is the next receive that says why.
	sent := stream.Send(&pb.FitStreamRequest{Part: &pb.FitStreamRequest_Header{Header: header}})
	for _, chunk := range chunks(data, int(header.Rows), chunkBytes, &pb.FitChunk{}) {
		if sent != nil {
			break
		}
		sent = stream.Send(&pb.FitStreamRequest{Part: &pb.FitStreamRequest_Chunk{Chunk: chunk}})
	}
	if sent != nil && sent != io.EOF {
		return nil, sent
	}
	_ = stream.CloseSend()
	for {
		if event, err := stream.Recv(); err != nil || event.GetResult() != nil {
			return event.GetResult(), err
		}
	}
}
