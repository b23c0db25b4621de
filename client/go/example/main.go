// Example prints what Nomad will do to each group of a job.
//
//	go run ./example HOST:PORT OLD NEW
package main

import (
	"context"
	"fmt"
	"os"

	"meshplan.invalid/meshplan"
	"meshplan.invalid/meshplan/meshplanv1"
)

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "usage: example HOST:PORT OLD NEW")
		os.Exit(2)
	}
	if err := plan(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

func plan(ctx context.Context, address, oldPath, newPath string) error {
	client, err := meshplan.NewClient(address, meshplan.WithToken(os.Getenv("MESHPLAN_SERVER_TOKEN")))
	if err != nil {
		return err
	}
	defer client.Close()

	current, err := client.LoadJob(ctx, oldPath, meshplan.JobOptions{})
	if err != nil {
		return err
	}
	desired, err := client.LoadJob(ctx, newPath, meshplan.JobOptions{})
	if err != nil {
		return err
	}
	reply, err := client.PlanUpdate(ctx, &meshplanv1.PlanUpdateRequest{Current: current, Desired: desired})
	if err != nil {
		return err
	}
	for _, group := range reply.GetGroups() {
		fmt.Println(group.GetName(), group.GetAction())
	}
	for _, finding := range reply.GetFindings() {
		fmt.Printf("%s: %s\n", finding.GetCode(), finding.GetMessage())
	}
	return nil
}
