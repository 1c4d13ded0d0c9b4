# Counts the departures over 15 minutes late, by airport and day. Events may come up to a day out of order.
apiVersion: weir.dev/v1
kind: Pipeline
metadata: {name: delays}
spec:
  watermark: {maxDelay: 24h}
  vertices:
    - name: in
      source: {topic: {name: flights, eventTime: time_hour}}
    - name: daily
      udf:
        sql: SELECT origin, window_start, COUNT(*) AS late FROM input WHERE dep_delay > 15 GROUP BY origin
        groupBy: {window: {fixed: {length: 24h}}}
    - name: out
      sink: {topic: {name: delays}}
  edges: [{from: in, to: daily}, {from: daily, to: out}]
