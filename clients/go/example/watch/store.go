package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	pb "lossd/gen/lossd/v1"
)

// store is all that the watcher remembers.
type store struct {
	path, query string
	// Next is the time of the first point that has not been asked for.
	Next time.Time
	// States are by the series' labels. A series that is absent for a while keeps its own.
	States map[string]*pb.WatchState
}

// saved is a store as its file has it, with each state as protobuf.
type saved struct {
	Query  string
	Next   time.Time
	States map[string][]byte
}

// openStore reads the file at path. If there is none, the query's series begin at start.
func openStore(path, query string, start time.Time) (*store, error) {
	s := &store{path, query, start, map[string]*pb.WatchState{}}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	var file saved
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("%s is not a file of states: %w", path, err)
	} else if file.Query != query {
		return nil, fmt.Errorf("%s has the states of the query %q; give -states another name", path, file.Query)
	}
	s.Next = file.Next
	for name, bytes := range file.States {
		s.States[name] = &pb.WatchState{}
		if err := proto.Unmarshal(bytes, s.States[name]); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", path, err)
		}
	}
	return s, nil
}

// advance takes in newer states, and saves them all.
func (s *store) advance(states map[string]*pb.WatchState, next time.Time) (err error) {
	s.Next = next
	maps.Copy(s.States, states)
	file := saved{s.query, next, map[string][]byte{}}
	for name, state := range s.States {
		if file.States[name], err = proto.Marshal(state); err != nil {
			return err
		}
	}
	// A new file takes the old one's place, so a crash leaves one of them whole.
	out, err := os.Create(s.path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(out).Encode(file), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), s.path)
}
