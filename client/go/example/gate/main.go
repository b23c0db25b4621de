// Gate exits with 0 only if the job may be deployed: go run ./example/gate HOST:PORT FILE
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"meshplan.invalid/meshplan"
	pb "meshplan.invalid/meshplan/meshplanv1"
)

func main() {
	ctx, address, path := context.Background(), os.Args[1], os.Args[2]
	client := must(meshplan.NewClient(address, meshplan.WithToken(os.Getenv("MESHPLAN_SERVER_TOKEN"))))
	job := must(client.LoadJob(ctx, path, meshplan.JobOptions{}))
	asText := &pb.RenderOptions{Format: pb.RenderFormat_RENDER_FORMAT_TEXT}
	reply := must(client.PlanUpdate(ctx, &pb.PlanUpdateRequest{Desired: job, Live: &pb.Live{}, Render: asText}))
	fmt.Print(reply.GetRendered())
	if reply.GetConclusion() != pb.Conclusion_CONCLUSION_PASS {
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
