// Example plans an update, and exits as the command line would.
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
	reply, err := plan(context.Background(), os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	for _, group := range reply.GetGroups() {
		fmt.Println(group.GetName(), group.GetAction())
	}
	for _, finding := range reply.GetFindings() {
		fmt.Printf("%s: %s\n", finding.GetCode(), finding.GetMessage())
	}
	for _, entry := range reply.GetNotChecked() {
		fmt.Println("not checked:", entry.GetWhat())
	}
	fmt.Println(reply.GetConclusion())
	switch reply.GetConclusion() {
	case meshplanv1.Conclusion_CONCLUSION_PASS:
	case meshplanv1.Conclusion_CONCLUSION_FAIL:
		os.Exit(1)
	default:
		os.Exit(2)
	}
}

func plan(ctx context.Context, address, oldPath, newPath string) (*meshplanv1.PlanUpdateResponse, error) {
	client, err := meshplan.NewClient(address, meshplan.WithToken(os.Getenv("MESHPLAN_SERVER_TOKEN")))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	current, err := client.LoadJob(ctx, oldPath, meshplan.JobOptions{})
	if err != nil {
		return nil, err
	}
	desired, err := client.LoadJob(ctx, newPath, meshplan.JobOptions{})
	if err != nil {
		return nil, err
	}
	gate := &meshplanv1.Gate{FailOn: []meshplanv1.FailOn{meshplanv1.FailOn_FAIL_ON_WARNING}}
	return client.PlanUpdate(ctx, &meshplanv1.PlanUpdateRequest{Current: current, Desired: desired, Gate: gate})
}
