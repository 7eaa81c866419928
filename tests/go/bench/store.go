package bench

import (
	"context"
	"math"
	"strings"

	"golang.org/x/sync/errgroup"

	"airfield.dev/tests/fleet"
)

var asOnPeer = strings.NewReplacer(fleet.Core.Group, fleet.API.Group, "LocalControlPlane", "ControlPlane")

// put is the request that stores a control plane in the etcd of a member or of the peer.
func put(cluster string, object tree) tree {
	metadata, prefix, value := object["metadata"].(tree), memberPrefix, encode(object)
	if cluster == peerName {
		prefix, value = peerPrefix, []byte(asOnPeer.Replace(string(value)))
	}
	return tree{"key": []byte(prefix + metadata["namespace"].(string) + "/" + metadata["name"].(string)), "value": value}
}

// store writes control planes straight to etcd, which is far faster than the API.
//
// Objects of one batch share a version, which the API never allows: a watch that opens in the middle of one misses the
// rest. So only a server that starts afterwards is sure to have all of a batch above 1.
func (b *bench) store(ctx context.Context, from, to, batchSize int, alsoOnPeer bool) error {
	for ; from < to; from += batchSize {
		batches := map[string][]tree{}
		for plane := from; plane < min(to, from+batchSize); plane++ {
			object, clusters := b.makePlane(plane).object(), []string{b.memberOf(b.projectOf(plane))}
			if alsoOnPeer {
				clusters = append(clusters, peerName)
			}
			for _, cluster := range clusters {
				batches[cluster] = append(batches[cluster], tree{"requestPut": put(cluster, object)})
			}
		}
		var group errgroup.Group
		for cluster, batch := range batches {
			group.Go(func() error { return b.Etcd(ctx, cluster, "kv/txn", tree{"success": batch}, nil) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// findTypical returns a control plane of about the mean size on the first member, for the rows that use only one.
func (b *bench) findTypical() (typical int) {
	sizes, mean := make([]float64, min(b.planes, 500)), 0.0
	for plane := range sizes {
		sizes[plane] = float64(len(encode(b.makePlane(plane).object())))
		mean += sizes[plane] / float64(len(sizes))
	}
	for plane, size := range sizes {
		if b.memberOf(b.projectOf(plane)) == b.Members[0] && math.Abs(size-mean) < math.Abs(sizes[typical]-mean) {
			typical = plane
		}
	}
	return typical
}
