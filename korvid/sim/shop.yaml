# The demo's workloads. `fault` is crash, oom, pull or unschedulable. A log line's {n} becomes a number.
- name: storefront
  replicas: 3
  port: 8080
  log:
  - '{"level":"info","msg":"GET /products/{n}","status":200,"ms":{n}}'
  - '{"level":"info","msg":"GET /cart","status":200,"ms":{n}}'
  - '{"level":"info","msg":"GET /search","status":200,"ms":{n}}'
  - '{"level":"error","msg":"POST /checkout","status":502,"upstream":"checkout:8080"}'
- name: cart
  replicas: 2
  port: 8080
  log:
  - level=info msg="item added" cart={n} sku={n}
  - level=info msg="cart read" cart={n}
  - level=warn msg="slow cache reply" ms={n}
- name: catalog
  replicas: 2
  port: 8080
  log:
  - '{"level":"info","msg":"product served","id":{n},"cache":"hit"}'
  - '{"level":"debug","msg":"cache refreshed","entries":{n}}'
- name: checkout
  replicas: 2
  port: 8080
  fault: crash
  log:
  - INFO  checkout 2.4.0 starting
  - INFO  connected to orders-db:5432
  - FATAL required setting PAYMENT_GATEWAY_URL is not set
- name: recommender
  fault: oom
  log:
  - INFO  loading the model
  - INFO  read {n} of 2048 shards
- name: search
  port: 9200
  fault: pull
- name: image-resizer
  fault: unschedulable
- name: orders-db
  kind: StatefulSet
  port: 5432
  log:
  - 'LOG:  checkpoint complete: wrote {n} buffers'
  - 'LOG:  connection authorized: user=orders database=orders'
- name: nightly-report
  kind: Job
  log:
  - summed {n} orders
  - report written
- name: dns
  namespace: kube-system
  replicas: 2
  port: 53
  log:
  - '[INFO] 10.244.1.7 "A IN cart.shop.svc.cluster.local." NOERROR'
- name: ingress
  namespace: kube-system
  port: 443
  log:
  - 203.0.113.9 "GET /products/{n} HTTP/2.0" 200
  - 198.51.100.4 "POST /checkout HTTP/2.0" 502
