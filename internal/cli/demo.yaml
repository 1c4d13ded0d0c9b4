apiVersion: weir.dev/v1
kind: Topic
metadata: {name: flights}
spec:
  columns: {carrier: STRING, flight: INT, origin: STRING, dest: STRING, dep_delay: INT, distance: INT, time_hour: TIMESTAMP}
  retention: 10m
---
apiVersion: weir.dev/v1
kind: Pipeline
metadata: {name: delays}
spec:
  watermark: {maxDelay: 0s}
  vertices:
    - name: in
      source: {topic: {name: flights, eventTime: time_hour}}
    - name: each-second
      udf:
        sql: SELECT origin, window_start, COUNT(*) AS late, MAX(dep_delay) AS worst FROM input WHERE dep_delay > 15 GROUP BY origin
        groupBy: {window: {fixed: {length: 1s}}}
    - name: out
      sink: {topic: {name: delays}}
  edges: [{from: in, to: each-second}, {from: each-second, to: out}]
---
apiVersion: weir.dev/v1
kind: Table
metadata: {name: delays}
spec:
  from: {topic: delays}
  columns: {origin: STRING, window_start: TIMESTAMP, late: LONG, worst: INT}
  time: window_start
