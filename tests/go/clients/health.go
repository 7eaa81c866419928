package clients

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// Health prints what kstatus and Argo CD's health checks make of each object on standard input, one to a line.
func Health(_ context.Context, flags *flag.FlagSet, args []string) error {
	path := flags.String("checks", "", "the patch of argocd-cm")
	if err := flags.Parse(args); err != nil {
		return err
	}
	text, err := os.ReadFile(*path)
	if err != nil {
		return err
	}
	var checks corev1.ConfigMap
	if err := yaml.Unmarshal(text, &checks); err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 4<<20)
	for lines.Scan() {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON(lines.Bytes()); err != nil {
			return err
		}
		computed, err := status.Compute(&object)
		if err != nil {
			return err
		}
		kind := object.GroupVersionKind()
		word, err := argoHealth(checks.Data["resource.customizations.health."+kind.Group+"_"+kind.Kind], object.Object)
		if err != nil {
			return err
		}
		fmt.Println(computed.Status, word)
	}
	return lines.Err()
}

// argoHealth runs a check in the interpreter that Argo CD uses, with no library but the base one.
func argoHealth(script string, object map[string]any) (string, error) {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object))
	if err := state.DoString(script); err != nil {
		return "", err
	}
	result, ok := state.Get(-1).(*lua.LTable)
	if !ok || result.RawGetString("message").Type() != lua.LTString {
		return "", fmt.Errorf("the check of %s gave no status and message", object["kind"])
	}
	return result.RawGetString("status").String(), nil
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case bool:
		return lua.LBool(value)
	case int64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case map[string]any:
		for name, field := range value {
			table.RawSetString(name, toLua(state, field))
		}
	default:
		return lua.LNil
	}
	return table
}
