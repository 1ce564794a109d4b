# Made by `paceline cluster config`, for `kubectl apply` with KubeRay 1.5.1 or newer.
# `kubectl delete -f` DELETES the run with its volume. `kubectl delete rayjob` keeps it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: paceline
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 200Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: paceline
data:
  run.sh: "paceline train dmc:walker_run --actors 32 --out /runs/paceline --or-resume --address auto metrics.host=0.0.0.0 metrics.port=9400 &\necho $! > /tmp/driver.pid\nwait $!\ncode=$?\n# KubeRay retries every failure. A driver that exits with 1 or 2 has said why it cannot go on.\nif [ \"$code\" = 1 ] || [ \"$code\" = 2 ]; then\n  account=/var/run/secrets/kubernetes.io/serviceaccount\n  jobs=https://kubernetes.default.svc/apis/ray.io/v1/namespaces/$(cat $account/namespace)/rayjobs\n  wget --quiet --output-document=/dev/null --timeout=20 --tries=3 --ca-certificate=$account/ca.crt \\\n    --header=\"Authorization: Bearer $(cat $account/token)\" --method=PATCH \\\n    --header=\"Content-Type: application/merge-patch+json\" \\\n    --body-data='{\"spec\":{\"backoffLimit\":0}}' \"$jobs/paceline\"\nfi\nexit \"$code\"\n"
  stop.sh: 'driver=$(cat /tmp/driver.pid) && kill "$driver" || exit 0

    while kill -0 "$driver"; do sleep 1; done

    '
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: paceline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paceline
rules:
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  verbs:
  - patch
  resourceNames:
  - paceline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paceline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: paceline
subjects:
- kind: ServiceAccount
  name: paceline
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: paceline
spec:
  entrypoint: sh /etc/paceline/run.sh
  backoffLimit: 20
  submitterConfig:
    backoffLimit: 0
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        disable-usage-stats: 'true'
      template:
        metadata:
          labels:
            paceline/run: paceline
          annotations:
            prometheus.io/scrape: 'true'
            prometheus.io/port: '9400'
        spec:
          serviceAccountName: paceline
          terminationGracePeriodSeconds: 120
          containers:
          - name: ray
            image: CHANGE-ME/paceline
            resources:
              requests:
                cpu: '16'
                memory: 64Gi
                nvidia.com/gpu: '1'
              limits:
                cpu: '16'
                memory: 64Gi
                nvidia.com/gpu: '1'
            env:
            - name: PACELINE_REQUIRE_GPU
              value: '1'
            ports:
            - name: gcs-server
              containerPort: 6379
            - name: dashboard
              containerPort: 8265
            - name: paceline
              containerPort: 9400
            volumeMounts:
            - name: runs
              mountPath: /runs
            - name: scripts
              mountPath: /etc/paceline
            lifecycle:
              preStop:
                exec:
                  command:
                  - sh
                  - /etc/paceline/stop.sh
          volumes:
          - name: runs
            persistentVolumeClaim:
              claimName: paceline
          - name: scripts
            configMap:
              name: paceline
    workerGroupSpecs:
    - groupName: actors
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          containers:
          - name: ray
            image: CHANGE-ME/paceline
            resources:
              requests:
                cpu: '16'
                memory: 32Gi
              limits:
                cpu: '16'
                memory: 32Gi
