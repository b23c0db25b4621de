listen: ":8080"
payments:
  url: http://{{ env "NOMAD_UPSTREAM_ADDR_payments" }}
  timeout: 2s
  retries: 2
fraud:
  url: http://{{ env "NOMAD_UPSTREAM_ADDR_fraud" }}
