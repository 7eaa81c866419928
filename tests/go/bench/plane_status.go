package bench

import (
	"fmt"
	"time"
)

// A manager would give a finalizer to every control plane that has the operator's own name among its field managers.
const statusManager = "bench-operator"

// status is the last write: the control plane was paused before it started, while it started, or later.
func (p plane) status(d dice, at time.Time, spec tree, host string) write {
	created := p.writes[0].at
	var list conditions
	condition := func(kind string, holds bool, reason, message string) {
		list = append(list, tree{
			"type": kind, "status": map[bool]string{true: "True", false: "False"}[holds], "reason": reason, "message": message,
			"observedGeneration": p.generation, "lastTransitionTime": stamp(d.after(created, at.Sub(created))),
		})
	}
	status := tree{"provider": "airfield", "observedGeneration": p.generation}
	condition("Paused", true, "Paused", "spec.paused is true")
	switch stage := d.IntN(100); {
	case stage < 30:
		condition("Ready", false, "Paused", "Paused before it started")
	case stage < 45:
		status["namespace"] = "airfield-cp-" + d.hex(10)
		condition("Ready", false, "Starting", "waiting for "+d.pick("etcd", "kube-apiserver", "an address"))
	default:
		replicas, named := spec["replicas"].(int)
		if !named {
			replicas = 1
		}
		ready, port := replicas, 6443
		if d.chance(10) {
			ready = d.IntN(replicas)
		}
		if spec["serviceType"] == "NodePort" {
			port = 30000 + d.IntN(2768)
		}
		status = merged(status, tree{
			"namespace": "airfield-cp-" + d.hex(10), "endpoint": fmt.Sprintf("https://%s:%d", host, port),
			"version": spec["version"], "replicas": replicas, "readyReplicas": ready,
			"initialization": tree{"controlPlaneInitialized": true}, "certificatesExpireAt": stamp(d.after(at, 365*day)),
		})
		d.sometimes(40, status, "controlPlaneEndpoint", tree{"host": host, "port": port})
		d.sometimes(40, status, "versions", []tree{{"version": spec["version"], "replicas": replicas}})
		answering := fmt.Sprintf("%d of %d API servers answer", ready, replicas)
		condition("Ready", ready == replicas, map[bool]string{true: "Ready", false: "Unavailable"}[ready == replicas], answering)
		if d.chance(50) {
			condition("Available", ready > 0, map[bool]string{true: "Available", false: "Unavailable"}[ready > 0], answering)
		}
		if d.chance(15) {
			condition("RollingOut", true, "RollingOut", "waiting for revision "+d.hex(10))
		}
		if spec["backup"] != nil {
			status["backups"] = []tree{{
				"name": "scheduled-" + d.hex(8), "reason": "Scheduled", "bytes": 1<<20 + d.IntN(1<<28),
				"time": stamp(d.after(created, at.Sub(created))), "version": spec["version"],
			}}
		}
	}
	status["conditions"] = list
	return write{statusManager, true, at, tree{"status": status}}
}
