package bench

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"airfield.dev/tests/fleet"
)

const (
	day = 24 * time.Hour
	// revisionKey is the annotation that the benchmark changes.
	revisionKey = "example.com/revision"
	// onePercent selects one of every hundred control planes, and none of those that the row "objects" adds.
	onePercent = "labelSelector=shard=0"
)

var (
	teams    = []string{"payments", "search", "platform", "checkout", "identity", "data", "ml", "mobile", "billing", "ads", "edge", "support"}
	regions  = []string{"eu-west-1", "us-east-1", "us-west-2", "eu-central-1", "ap-south-1", "sa-east-1"}
	versions = []string{"v1.34.3", "v1.34.1", "v1.33.7", "v1.33.4", "v1.32.11", "v1.32.8"}
)

// plane is a made-up control plane.
type plane struct {
	project, name, uid string
	generation         int
	writes             []write
}

// makePlane depends only on the seed, the sizes and the number.
func (o *options) makePlane(number int) plane {
	p := plane{project: projectName(o.projectOf(number)), name: planeName(number)}
	d := newDice(o.seed, p.name)
	p.uid, p.generation = d.uid(), 1+d.IntN(1+d.IntN(30))
	// The control planes of a project are one team's.
	team := newDice(o.seed, p.project).pick(teams...)
	host := fmt.Sprintf("%s-%s.%s.example.com", team, d.hex(6), d.pick(regions...))
	spec := makeSpec(d, host)
	metadata := tree{"labels": makeLabels(d, team, o.shardOf(number)), "annotations": makeAnnotations(d, team)}
	created := d.after(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC), 600*day)
	p.writes = []write{p.creation(d, created, tree{"metadata": metadata, "spec": spec})}
	if d.chance(20) {
		p.writes = append(p.writes, laterEdit(d, d.after(created, 60*day)))
	}
	p.writes = append(p.writes, p.status(d, d.after(p.writes[len(p.writes)-1].at, 60*day), spec, host))
	return p
}

// shardOf moves on by one in each hundred, so that a shard is not the same few projects.
func (o *options) shardOf(number int) int {
	if number >= o.planes {
		return 1 + number%99
	}
	return (number + number/100) % 100
}

// object is the control plane as a member's etcd holds it.
func (p plane) object() tree {
	return merged(play(p.writes), merged(p.identity(), tree{"metadata": tree{
		"uid": p.uid, "generation": p.generation, "creationTimestamp": stamp(p.writes[0].at),
	}}))
}

func (p plane) identity() tree {
	return tree{"apiVersion": fleet.Core.String(), "kind": "LocalControlPlane", "metadata": tree{"name": p.name, "namespace": p.project}}
}

// encode panics on failure, because the trees here hold only what JSON can.
func encode(value tree) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// sometimes sets a field in so many of a hundred objects.
func (d dice) sometimes(percent int, object tree, name string, value any) {
	if d.chance(percent) {
		object[name] = value
	}
}

func makeLabels(d dice, team string, shard int) tree {
	labels := tree{"shard": strconv.Itoa(shard)}
	d.sometimes(80, labels, "env", d.pick("dev", "staging", "production", "preview", "qa"))
	d.sometimes(60, labels, "team", team)
	d.sometimes(25, labels, "topology.kubernetes.io/region", d.pick(regions...))
	d.sometimes(25, labels, "tier", d.pick("standard", "critical", "sandbox"))
	d.sometimes(25, labels, "cost-center", strconv.Itoa(1000+d.IntN(400)))
	d.sometimes(25, labels, "example.com/id", d.hex(12))
	d.sometimes(10, labels, "pull-request", strconv.Itoa(d.IntN(90000)))
	d.sometimes(15, labels, team+".example.com/"+d.pick("service", "release", "customer", "experiment"), d.hex(5))
	return labels
}

func makeAnnotations(d dice, team string) tree {
	annotations := tree{revisionKey: strconv.Itoa(d.IntN(500))}
	d.sometimes(25, annotations, "example.com/owner", team+"-"+d.pick("oncall", "dev", "sre")+"@example.com")
	d.sometimes(15, annotations, "example.com/commit", d.hex(40))
	d.sometimes(10, annotations, "example.com/ticket", fmt.Sprint("https://tickets.example.com/OPS-", d.IntN(50000)))
	return annotations
}

// makeSpec is always paused, so that no manager starts anything.
func makeSpec(d dice, host string) tree {
	spec := tree{"version": d.pick(versions...), "paused": true}
	d.sometimes(40, spec, "replicas", 2+d.IntN(2))
	d.sometimes(20, spec, "datastore", tree{"replicas": 3})
	d.sometimes(25, spec, "network", tree{"podCIDR": fmt.Sprintf("10.%d.0.0/16", 128+d.IntN(120))})
	d.sometimes(20, spec, "serviceType", d.pick("LoadBalancer", "ClusterIP", "NodePort"))
	d.sometimes(15, spec, "deletionProtection", true)
	d.sometimes(10, spec, "deletionPolicy", "Retain")
	d.sometimes(10, spec, "addons", tree{"coreDNS": true, "kubeProxy": d.chance(70)})
	d.sometimes(15, spec, "backup", tree{"every": d.pick("1d", "6h", "12h", "1h"), "keep": 3 + d.IntN(28)})
	apiServer := tree{}
	d.sometimes(20, apiServer, "extraSANs", []string{"api." + host, fmt.Sprintf("10.0.%d.%d", d.IntN(256), 1+d.IntN(254))}[:1+d.IntN(2)])
	d.sometimes(10, apiServer, "extraArgs", tree{d.pick("max-requests-inflight", "max-mutating-requests-inflight"): []string{strconv.Itoa(100 * (2 + d.IntN(15)))}})
	if len(apiServer) > 0 {
		spec["apiServer"] = apiServer
	}
	return spec
}
