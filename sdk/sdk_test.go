package sdk_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/reaper/reaper/sdk"
)

func TestSelectIsExact(t *testing.T) {
	all := []sdk.Resource{
		{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: "db", ID: "c8f"}, Labels: sdk.Labels{"a": "1", "b": ""}},
		{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: "db2"}, Labels: sdk.Labels{"a": "10"}},
		{Ref: sdk.Ref{Kind: sdk.Network, Name: "db"}},
	}
	for _, test := range []struct {
		filter sdk.Filter
		want   []string
	}{
		{sdk.Filter{}, []string{"db", "db2"}},
		{sdk.Filter{Names: []string{"db"}}, []string{"db"}},
		{sdk.Filter{Names: []string{"c8f", "db2"}}, []string{"db", "db2"}},
		{sdk.Filter{Names: []string{"c8", "d.", "DB", ""}}, nil},
		{sdk.Filter{Labels: sdk.Labels{"a": "1"}}, []string{"db"}},
		{sdk.Filter{Labels: sdk.Labels{"b": ""}}, []string{"db"}},
		{sdk.Filter{Labels: sdk.Labels{"a": "10", "b": ""}}, nil},
		{sdk.Filter{Names: []string{"db2"}, Labels: sdk.Labels{"a": "1"}}, nil},
	} {
		test.filter.Kind = sdk.Sandbox
		var got []string
		for _, r := range test.filter.Select(all) {
			got = append(got, r.Name)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v selects %q, want %q", test.filter, got, test.want)
		}
	}
}

func TestARefIsItsNameOrWholeID(t *testing.T) {
	for name, want := range map[string]bool{"db": true, "c8f": true, "c8": false, "": false} {
		if got := (sdk.Ref{Name: "db", ID: "c8f"}).Is(name); got != want {
			t.Errorf("Is(%q) = %t", name, got)
		}
	}
	if (sdk.Ref{Name: "db"}).Is("") {
		t.Error("an empty name matches a missing id")
	}
}

func TestKeepAliveNeedsOnlyTheKey(t *testing.T) {
	for key, want := range map[string]bool{sdk.LabelKeep: true, "dev.rightsize.reuse": true, sdk.LabelRun: false} {
		if got := (sdk.Labels{key: ""}).KeepAlive(); got != want {
			t.Errorf("KeepAlive with %s = %t", key, got)
		}
	}
}

func TestADeadlineLabelIsRoundedUpInACopy(t *testing.T) {
	labels := sdk.Labels{sdk.LabelRun: "r1"}
	bounded := labels.WithDeadline(time.Unix(100, 1))
	if bounded[sdk.LabelDeadline] != "101" || bounded[sdk.LabelRun] != "r1" || len(labels) != 1 {
		t.Errorf("%v gave %v", labels, bounded)
	}
	if freed := bounded.WithDeadline(time.Time{}); !maps.Equal(freed, labels) || len(bounded) != 2 {
		t.Errorf("%v gave %v", bounded, freed)
	}
}

func TestClassifyReadsMarksThroughWrapping(t *testing.T) {
	for err, want := range map[error]sdk.Verdict{
		errors.New(sdk.ErrGone.Error()):                              {},
		fmt.Errorf("box: %w", sdk.ErrGone):                           {Class: sdk.Gone},
		fmt.Errorf("box: %w", sdk.Retry(errors.New("x"), time.Hour)): {Class: sdk.Transient, Wait: time.Hour},
		sdk.Retry(sdk.ErrGone, 0):                                    {Class: sdk.Transient},
	} {
		if got := sdk.Classify(err); got != want {
			t.Errorf("Classify(%v) = %+v, want %+v", err, got, want)
		}
	}
}
