# Keeps the results of the pipeline for queries.
apiVersion: weir.dev/v1
kind: Table
metadata: {name: delays}
spec:
  from: {topic: delays}
  columns: {origin: STRING, window_start: TIMESTAMP, late: LONG}
  time: window_start
