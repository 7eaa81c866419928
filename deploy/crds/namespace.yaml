# Holds the hub's copies of FleetBootstrapConfigs. It is beside the CRDs because, like them, it outlives an uninstall.
apiVersion: v1
kind: Namespace
metadata:
  name: airfield-fleet
