# An Argo workflow: fleetfit schedule examples/argo.yaml
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: render-}
spec:
  entrypoint: main
  templates:
    - name: main
      dag:
        tasks:
          - {name: fetch, template: copy}
          - {name: frames, template: frame, depends: fetch, withSequence: {count: "40"}}
          - {name: publish, template: copy, depends: frames.Succeeded}
    - name: copy
      activeDeadlineSeconds: 300
      container:
        image: example/copy
        resources: {requests: {cpu: "1", memory: 1Gi}}
    - name: frame
      activeDeadlineSeconds: 900
      container:
        image: example/blender
        resources: {requests: {cpu: 3500m, memory: 12Gi}}
