// Steady creates and reads ConfigMaps until a line arrives on standard input, with no retries but client-go's own.
// It then prints the requests that failed and the acknowledged writes that are missing, as JSON.
//
// With -informer, an informer runs beside it. Its errors count as failures, and it must come to hold every write.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

var withInformer = flag.Bool("informer", false, "run an informer too")

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 40, 4
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return err
	}
	configMaps := core.ConfigMaps("default")

	var (
		mutex        sync.Mutex
		writers      sync.WaitGroup
		longest      time.Duration
		acknowledged []string
		failed       = []string{}
	)
	source := cache.NewListWatchFromClient(core.RESTClient(), "configmaps", "default", fields.Everything())
	informer := cache.NewSharedInformer(source, &corev1.ConfigMap{}, 0)
	if *withInformer {
		err := informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
			mutex.Lock()
			defer mutex.Unlock()
			failed = append(failed, fmt.Sprintf("%s informer: %v", time.Now().Format(time.StampMilli), err))
		})
		if err != nil {
			return err
		}
		go informer.Run(ctx.Done())
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	for writer := range 4 {
		writers.Add(1)
		go func() {
			defer writers.Done()
			for n := 0; running.Err() == nil; n++ {
				name, began := fmt.Sprintf("steady-%d-%d-%d", os.Getpid(), writer, n), time.Now()
				_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
				written := err == nil
				if written {
					_, err = configMaps.Get(ctx, name, metav1.GetOptions{})
				}
				mutex.Lock()
				longest = max(longest, time.Since(began))
				if written {
					acknowledged = append(acknowledged, name)
				}
				if err != nil {
					failed = append(failed, fmt.Sprintf("%s %s: %v", time.Now().Format(time.StampMilli), name, err))
				}
				mutex.Unlock()
			}
		}()
	}
	fmt.Println("writing")
	bufio.NewScanner(os.Stdin).Scan()
	stop()
	writers.Wait()

	if *withInformer {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			for _, name := range acknowledged {
				if _, held, _ := informer.GetStore().GetByKey("default/" + name); !held {
					return false, nil
				}
			}
			return true, nil
		})
		if err != nil {
			return fmt.Errorf("the informer lacks writes: %w", err)
		}
	}
	list, err := configMaps.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	present, lost := map[string]bool{}, []string{}
	for _, item := range list.Items {
		present[item.Name] = true
	}
	for _, name := range acknowledged {
		if !present[name] {
			lost = append(lost, name)
		}
	}
	mutex.Lock()
	defer mutex.Unlock()
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"acknowledged": len(acknowledged), "failed": failed, "lost": lost, "longestSeconds": longest.Seconds(),
	})
}
