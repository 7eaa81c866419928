# Argo CD's health checks for Airfield's kinds, as a patch of its ConfigMap argocd-cm.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.fleet.airfield.dev_ControlPlane: &health |
    local status, conditions = obj.status or {}, {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(name)
      return conditions[name] ~= nil and conditions[name].status == "True"
    end
    local function health(word, name)
      return {status = word, message = (conditions[name] or {}).message or ""}
    end

    if obj.metadata.deletionTimestamp ~= nil then
      return {status = "Progressing", message = "It is being deleted"}
    elseif holds("Paused") and not holds("Stalled") then
      return health("Suspended", "Paused")
    elseif status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The status is not of the latest spec yet"}
    elseif holds("Stalled") then
      return health("Degraded", "Stalled")
    elseif holds("Reconciling") then
      return health("Progressing", "Reconciling")
    elseif holds("Ready") then
      return health("Healthy", "Ready")
    elseif conditions.Ready ~= nil and conditions.Ready.reason == "ScaledToZero" then
      return health("Suspended", "Ready")
    end
    return health("Progressing", "Ready")
  resource.customizations.health.fleet.airfield.dev_Project: *health
  resource.customizations.health.fleet.airfield.dev_BootstrapConfig: *health
  resource.customizations.health.hub.airfield.dev_FleetBootstrapConfig: *health
