# Compacts the lake of cronjob.yaml every night, and frees its space. It uses the same image and secret.
#
# --keep expires the snapshots of the whole lake that are older than a week, for other people's tables too. Leave it
# out to keep all history.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lakeferry-maintain
spec:
  schedule: "12 3 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A run may be stopped at any instant, and the next one does the rest.
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # Otherwise a Service named lakeferry would set LAKEFERRY_* variables.
          enableServiceLinks: false
          terminationGracePeriodSeconds: 60
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: lakeferry
              image: registry.example.com/lakeferry:1.2.3
              args: [maintain, --keep, 7d, --orphans, --memory, 1GiB, --log-format, json, --json]
              envFrom:
                - secretRef:
                    name: lakeferry
              resources:
                requests:
                  cpu: "1"
                  memory: 1536Mi
                limits:
                  memory: 1536Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                # What does not fit in memory spills here.
                - name: tmp
                  mountPath: /tmp
          volumes:
            - name: tmp
              emptyDir: {}
