apiVersion: fleet.airfield.dev/v1alpha1
kind: Project
metadata:
  name: shop
  labels: {team: retail}
spec:
  displayName: Web shop
  member: member-1
  access:
    - {kind: Group, name: shop-admins, role: admin}
    - {kind: User, name: shop-auditor, role: view}
---
# With no member, Airfield chooses one.
apiVersion: fleet.airfield.dev/v1alpha1
kind: Project
metadata:
  name: billing
  labels: {team: finance}
spec:
  displayName: Invoices and payments
  access:
    - {kind: User, name: billing-admin, role: admin}
