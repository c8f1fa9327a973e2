package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/reaper/reaper/sdk"
	"github.com/reaper/reaper/sdk/conformance"
)

func ExampleBackend() {
	ctx := context.Background()
	var memory conformance.Memory
	for _, name := range []string{"web", "web-1"} {
		if _, err := memory.Create(ctx, sdk.CreateRequest{Name: name}); err != nil {
			log.Fatal(err)
		}
	}

	var backend sdk.Backend = &memory
	web := sdk.Ref{Kind: sdk.Sandbox, Name: "web"}
	fmt.Println("first removal:", backend.RemoveByName(ctx, web))
	fmt.Println("second removal:", backend.Classify(backend.RemoveByName(ctx, web)).Class)
	left, err := backend.List(ctx, sdk.Filter{Kind: sdk.Sandbox})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("left:", left[0].Name)
	// Output:
	// first removal: <nil>
	// second removal: gone
	// left: web-1
}

func ExampleFilter_Select() {
	all := []sdk.Resource{
		{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: "db"}, Labels: sdk.Labels{"job": "7"}},
		{Ref: sdk.Ref{Kind: sdk.Sandbox, Name: "web"}, Labels: sdk.Labels{"job": "77"}},
		{Ref: sdk.Ref{Kind: sdk.Network, Name: "net"}, Labels: sdk.Labels{"job": "7"}},
	}
	for _, found := range (sdk.Filter{Kind: sdk.Sandbox, Labels: sdk.Labels{"job": "7"}}).Select(all) {
		fmt.Println(found.Name)
	}
	// Output: db
}

func ExampleClassify() {
	for _, err := range []error{
		fmt.Errorf("box-1: %w", sdk.ErrGone),
		sdk.Retry(errors.New("429 Too Many Requests"), 2*time.Second),
		errors.New("401 Unauthorized"),
	} {
		verdict := sdk.Classify(err)
		fmt.Println(verdict.Class, verdict.Wait)
	}
	// Output:
	// gone 0s
	// transient 2s
	// permanent 0s
}

func ExampleLabels_KeepAlive() {
	fmt.Println(sdk.Labels{sdk.LabelRun: "1c84b7a8"}.KeepAlive())
	fmt.Println(sdk.Labels{sdk.LabelKeep: "cache"}.KeepAlive())
	// Output:
	// false
	// true
}
