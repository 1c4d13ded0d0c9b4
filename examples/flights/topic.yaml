# The events, and how SQL reads their JSON.
apiVersion: weir.dev/v1
kind: Topic
metadata: {name: flights}
spec:
  columns: {origin: STRING, dep_delay: INT, time_hour: TIMESTAMP}
