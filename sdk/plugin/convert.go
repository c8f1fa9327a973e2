package plugin

import (
	"errors"
	"strings"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/plugin/internal/pb"
)

func each[From, To any](from []From, convert func(From) To) []To {
	if len(from) == 0 {
		return nil
	}
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = convert(item)
	}
	return to
}

func retype[To, From ~string | ~[]byte](from []From) []To {
	return each(from, func(item From) To { return To(item) })
}

func encodeTime(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func decodeTime(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

func decodeDuration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

func encodeRef(r sdk.Ref) *pb.Ref { return &pb.Ref{Kind: string(r.Kind), Name: r.Name, Id: r.ID} }

func decodeRef(r *pb.Ref) sdk.Ref {
	return sdk.Ref{Kind: sdk.Kind(r.GetKind()), Name: r.GetName(), ID: r.GetId()}
}

func encodeResource(r sdk.Resource) *pb.Resource {
	return &pb.Resource{
		Ref:        encodeRef(r.Ref),
		State:      string(r.State),
		Labels:     r.Labels,
		CreatedMs:  encodeTime(r.Created),
		DeadlineMs: encodeTime(r.Deadline),
		UsedBy:     each(r.UsedBy, encodeRef),
	}
}

func decodeResource(r *pb.Resource) sdk.Resource {
	return sdk.Resource{
		Ref:      decodeRef(r.GetRef()),
		State:    sdk.State(r.GetState()),
		Labels:   r.GetLabels(),
		Created:  decodeTime(r.GetCreatedMs()),
		Deadline: decodeTime(r.GetDeadlineMs()),
		UsedBy:   each(r.GetUsedBy(), decodeRef),
	}
}

func encodeTies(t sdk.Ties) *pb.Ties {
	return &pb.Ties{
		Ref:           encodeRef(t.Ref),
		Parts:         each(t.Parts, encodeRef),
		UsedBy:        each(t.UsedBy, encodeRef),
		WritesTo:      each(t.WritesTo, encodeRef),
		WritesOutside: t.WritesOutside,
		StopTimeoutMs: t.StopTimeout.Milliseconds(),
	}
}

func decodeTies(t *pb.Ties) sdk.Ties {
	return sdk.Ties{
		Ref:           decodeRef(t.GetRef()),
		Parts:         each(t.GetParts(), decodeRef),
		UsedBy:        each(t.GetUsedBy(), decodeRef),
		WritesTo:      each(t.GetWritesTo(), decodeRef),
		WritesOutside: t.GetWritesOutside(),
		StopTimeout:   decodeDuration(t.GetStopTimeoutMs()),
	}
}

func encodeEvent(e sdk.CaptureEvent) *pb.CaptureEvent {
	return &pb.CaptureEvent{
		Step: string(e.Step), Resources: each(e.Resources, encodeResource),
		Session: e.Session, Clients: each(e.Clients, func(pid int) int64 { return int64(pid) }),
	}
}

func decodeEvent(e *pb.CaptureEvent) sdk.CaptureEvent {
	return sdk.CaptureEvent{
		Step: sdk.CaptureStep(e.GetStep()), Resources: each(e.GetResources(), decodeResource),
		Session: e.GetSession(), Clients: each(e.GetClients(), func(pid int64) int { return int(pid) }),
	}
}

func encodeDescription(d sdk.Description) *pb.Description {
	c := d.Capabilities
	return &pb.Description{
		Endpoint:    d.Endpoint,
		Identity:    d.Identity,
		Program:     d.Program,
		Local:       d.Local,
		Kinds:       retype[string](d.Kinds),
		Concurrency: int64(d.Concurrency),
		SettleMs:    d.Settle.Milliseconds(),
		Notes:       d.Notes,
		ListLags:    d.ListLags,
		Capabilities: &pb.Capabilities{
			Labels:         c.Labels,
			Create:         c.Create,
			CreateStates:   retype[string](c.CreateStates),
			SetDeadline:    c.SetDeadline,
			DeadlineStepMs: c.DeadlineStep.Milliseconds(),
			Exec:           c.Exec,
			ExecOnHost:     c.ExecOnHost,
			Capture:        c.Capture,
			Stand:          c.Stand,
			Examine:        c.Examine,
			Remove:         c.Remove,
			Resolve:        c.Resolve,
		},
	}
}

func decodeDescription(d *pb.Description) sdk.Description {
	c := d.GetCapabilities()
	return sdk.Description{
		Endpoint:    d.GetEndpoint(),
		Identity:    d.GetIdentity(),
		Program:     d.GetProgram(),
		Local:       d.GetLocal(),
		Kinds:       retype[sdk.Kind](d.GetKinds()),
		Concurrency: int(d.GetConcurrency()),
		Settle:      decodeDuration(d.GetSettleMs()),
		Notes:       d.GetNotes(),
		ListLags:    d.GetListLags(),
		Capabilities: sdk.Capabilities{
			Labels:       c.GetLabels(),
			Create:       c.GetCreate(),
			CreateStates: retype[sdk.State](c.GetCreateStates()),
			SetDeadline:  c.GetSetDeadline(),
			DeadlineStep: decodeDuration(c.GetDeadlineStepMs()),
			Exec:         c.GetExec(),
			ExecOnHost:   c.GetExecOnHost(),
			Capture:      c.GetCapture(),
			Stand:        c.GetStand(),
			Examine:      c.GetExamine(),
			Remove:       c.GetRemove(),
			Resolve:      c.GetResolve(),
		},
	}
}

func encodeFailure(err error, classify func(error) sdk.Verdict) *pb.Failure {
	if err == nil {
		return nil
	}
	verdict := classify(err)
	failure := &pb.Failure{Message: strings.ToValidUTF8(err.Error(), "?"), WaitMs: verdict.Wait.Milliseconds()}
	switch verdict.Class {
	case sdk.Transient:
		failure.Class = pb.Class_CLASS_TRANSIENT
	case sdk.Gone:
		failure.Class = pb.Class_CLASS_GONE
	case sdk.Permanent:
	}
	return failure
}

// decodeFailure rebuilds an error on which sdk.Classify gives the plugin's verdict.
func decodeFailure(f *pb.Failure) error {
	switch {
	case f == nil:
		return nil
	case f.GetClass() == pb.Class_CLASS_GONE:
		return goneError(f.GetMessage())
	case f.GetClass() == pb.Class_CLASS_TRANSIENT:
		return sdk.Retry(errors.New(f.GetMessage()), decodeDuration(f.GetWaitMs()))
	default:
		return errors.New(f.GetMessage())
	}
}

type goneError string

func (e goneError) Error() string { return string(e) }
func (goneError) Unwrap() error   { return sdk.ErrGone }
