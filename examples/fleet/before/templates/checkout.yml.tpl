listen: ":8080"
payments:
  url: http://{{ env "NOMAD_UPSTREAM_ADDR_payments" }}
  timeout: 5s
  retries: 2
