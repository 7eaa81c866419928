package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"airfield.dev/tests/fleet"
)

// tree is a JSON object.
type tree = map[string]any

// write is one request in the life of an object. No two writes of an object set the same field.
type write struct {
	manager string
	// apply is server-side apply. Anything else is a create or a merge patch.
	apply  bool
	at     time.Time
	fields tree
}

func (w write) isStatus() bool { return w.fields["status"] != nil }

// play returns the object that an API server holds after the writes. checkGenerator compares it with a real one.
func play(writes []write) tree {
	object, entries := tree{}, []tree{}
	for index, write := range writes {
		changed := write.fields
		// The defaults belong to whoever creates the object, unless it applies.
		if index == 0 && !write.apply {
			changed = withDefaults(changed)
		}
		entry := tree{
			"apiVersion": fleet.Core.String(), "manager": write.manager, "time": stamp(write.at), "operation": "Update",
			"fieldsType": "FieldsV1", "fieldsV1": fieldSet(changed, object, write.apply),
		}
		if write.apply {
			entry["operation"] = "Apply"
		}
		if write.isStatus() {
			entry["subresource"] = "status"
		}
		entries = append(entries, entry)
		object = withDefaults(merged(object, changed))
	}
	slices.SortStableFunc(entries, func(a, b tree) int { return cmp.Compare(a["operation"].(string), b["operation"].(string)) })
	return merged(object, tree{"metadata": tree{"managedFields": entries}})
}

// fieldSet is the fieldsV1 of a write. An update also owns the maps and lists that it adds, which "." stands for.
func fieldSet(changed, before tree, apply bool) tree {
	set := tree{}
	for name, value := range changed {
		inner, isAtomic := tree{}, false
		switch value := value.(type) {
		case tree:
			earlier, _ := before[name].(tree)
			inner = fieldSet(value, earlier, apply)
		case conditions:
			for _, condition := range value {
				key := fmt.Sprintf(`k:{"type":%q}`, condition["type"])
				inner[key] = merged(fieldSet(condition, nil, apply), tree{".": tree{}})
			}
		default:
			isAtomic = true
		}
		if !apply && !isAtomic && before[name] == nil && name != "metadata" {
			inner["."] = tree{}
		}
		set["f:"+name] = inner
	}
	return set
}

// conditions are the one list here whose items are owned one by one.
type conditions []tree

// merged lays over on base, and changes neither.
func merged(base, over tree) tree {
	result := make(tree, len(base)+len(over))
	for name, value := range base {
		result[name] = value
	}
	for name, value := range over {
		inner, isTree := value.(tree)
		if earlier, wasTree := base[name].(tree); isTree && wasTree {
			value = merged(earlier, inner)
		}
		result[name] = value
	}
	return result
}

// withDefaults adds the defaults of the CRD.
func withDefaults(object tree) tree {
	return merged(tree{"spec": tree{
		"replicas": 1, "deletionPolicy": "Delete", "deletionProtection": false,
		"datastore": tree{"encryptSecrets": true, "replicas": 1},
		"network":   tree{"dnsDomain": "cluster.local", "serviceCIDR": "10.96.0.0/16"},
	}}, object)
}
