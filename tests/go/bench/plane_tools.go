package bench

import (
	"fmt"
	"time"

	"airfield.dev/tests/fleet"
)

// creation makes the control plane as one of the usual tools would, with the marks that the tool leaves.
func (p plane) creation(d dice, at time.Time, fields tree) write {
	mark := func(kind string, marks tree) { fields = merged(fields, tree{"metadata": tree{kind: marks}}) }
	lastApplied := func() {
		manifest := merged(merged(fields, p.identity()), tree{"apiVersion": fleet.API.String(), "kind": "ControlPlane"})
		mark("annotations", tree{"kubectl.kubernetes.io/last-applied-configuration": string(encode(manifest)) + "\n"})
	}
	release := d.pick("clusters", "infra", "envs", "previews") + "-" + d.hex(4)
	manager := d.pick("kustomize-controller", "helm", "kubectl-client-side-apply", "argocd-controller", "Terraform", "kubectl", "kubectl-create", "portal")
	apply := false
	switch manager {
	case "kustomize-controller":
		apply = true
		mark("labels", tree{"kustomize.toolkit.fluxcd.io/name": release, "kustomize.toolkit.fluxcd.io/namespace": "flux-system"})
	case "helm":
		mark("labels", tree{"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": fmt.Sprintf("cluster-1.%d.%d", d.IntN(12), d.IntN(6))})
		mark("annotations", tree{"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": p.project})
	case "kubectl-client-side-apply":
		lastApplied()
	case "argocd-controller":
		mark("annotations", tree{"argocd.argoproj.io/tracking-id": fmt.Sprintf("%s:%s/ControlPlane:%s/%s", release, fleet.API.Group, p.project, p.name)})
		if apply = d.chance(50); !apply {
			lastApplied()
		}
	case "Terraform", "kubectl":
		apply = true
	}
	return write{manager, apply, at, fields}
}

// laterEdit is a person's or a controller's mark on a control plane that another tool made.
func laterEdit(d dice, at time.Time) write {
	edit := func(manager string, apply bool, kind, name, value string) write {
		return write{manager, apply, at, tree{"metadata": tree{kind: tree{name: value}}}}
	}
	edits := []write{
		edit("kubectl-label", false, "labels", d.pick("audited", "canary", "frozen"), "true"),
		edit("kubectl-annotate", false, "annotations", "example.com/note", fmt.Sprint("paused for incident ", d.IntN(9000))),
		edit("kubectl-edit", false, "annotations", "example.com/expires", stamp(d.after(at, 90*day))),
		edit("cost-reporter", true, "annotations", "example.com/monthly-cost", fmt.Sprintf("%.2f", 900*d.Float64())),
	}
	return edits[d.IntN(len(edits))]
}
