"""What its name, place or shape marks as secret is withheld, and the edit beside it is shown."""

import pytest

from tests.masking.planting import (
    CLOSED,
    IMAGE,
    args,
    env,
    everything,
    job,
    planned,
    tag,
    template,
    value,
)

SECRET_NAMES = """PGPASSWORD rootPassword MQTT_PASSWD smtp.pass GITEA__database__PASSWD TOKEN_GITHUB
    PASSWORD_PROD NEXTAUTH_SECRET VAULT_SECRET_ID AWS_SECRET_ACCESS_KEY MEILI_MASTER_KEY STRIPE_KEY
    KEYSTORE_STOREPASS WIFI_PSK REDISCLI_AUTH HASH_SALT N8N_ENCRYPTION_KEY CONSUL_ENCRYPT
    AZURE_DEVOPS_PAT apikey HSM_PIN RCLONE_CONFIG_PASS API_KEYS SASL_CREDS WALLET_SEED_PHRASE
    NO_REPLY_PASSWORD API_KEY_BACKEND USE_TOKEN MAX_MIND_LICENSE_KEY PASSWORD_MANAGER TOKEN_SERVICE
    SECRET_STORE PROXY_PASSWORD PROXY_PASS BYPASS_TOKEN ALLOW_LIST_SECRET DB_PASSWORD_ID"""
# Here a secret is known by its place alone, however much it reads like a word.
BY_PLACE = [
    *map(env, SECRET_NAMES.split()),
    value("amqp://guest:@@@mq:5672/"),
    value("mongodb://u:@@@a:27017,b:27017/db?replicaSet=rs"),
    value("https://u:a@b@@@host/x"),
    value("root:@@@tcp(db:3306)/shop"),
    value("jdbc:oracle:thin:app/@@-@@-@@@db:1521/shop"),
    value("sqlserver://db;user=sa;pwd=@@;encrypt=true"),
    value("https://api.test/v1?lang=en&apiKey=@@&page=2"),
    value('{"db":{"user":"u","password":"@@"}}'),
    value('{\\"password\\":\\"@@\\"}'),
    value("--requirepass @@ --port 1"),
    value("username=u,password=@@,uid=1000"),
    value('x.LoginModule required username="u" password="@@";'),
    template("db:\n  password:\n    @@\n  port: 1"),
    template("password: >-\n  one\n\n  @@\nport: 1"),
    template("api_keys:\n- @@\n- other\nport: 1"),
    template("secrets:\n  db:\n    main: @@\nport: 1"),
    template("env:\n  - name: DB_PASSWORD\n    value: @@\n"),
    template("environment:\n  - DB_PASSWORD=@@\n"),
    template("password: 'it''s @@'"),
    template('password = "a\\"b @@"'),
    template("DB_PASSWORD=two words @@"),
    template('TLS_KEY="first\n@@"\nPORT=1'),
    template("# old_password = @@\n"),
    template("password: @@\r\nport: 1\r\n"),
    template('tokens = [\n  "a",\n  "@@",\n]'),
    template("secret = <<X\none\n@@\nX\n"),
    template('[{"name": "API_TOKEN", "value": "@@"}]'),
    template("[credentials]\nlogin = a\nmain = @@\n[other]\nport = 1"),
    template("<password>\n  @@\n</password>"),
    template("<password><![CDATA[@@]]></password>"),
    template("<secrets><db>@@</db></secrets>"),
    template("<property>\n<name>fs.secret.key</name>\n<value>@@</value>\n</property>"),
    template('<add key="ApiToken" value="@@" />'),
    template("ALTER ROLE app WITH ENCRYPTED PASSWORD '@@';"),
    template("ALTER USER a IDENTIFIED WITH mysql_native_password BY '@@';"),
    template("machine h login u password @@\n"),
    template("rootpw @@\n"),
    template("user app on ~* >@@ +@all"),
    template("db:5432:shop:app:@@\n"),
    template("//registry.test/:_authToken=@@"),
    template("PGPASSWORD=@@ psql -h db"),
    template(': "${DB_PASSWORD:-@@}"'),
    template("app \\\n  --client-secret \\\n  @@ \\\n  --port 1"),
    template("sshpass -p '@@' ssh h"),
    template("curl -s -u admin:@@ http://h"),
    template("redis-cli -h r -a @@ ping"),
    template('sh -c "mysqldump -u root -p@@ shop"'),
    template("htpasswd -bc file admin @@"),
    template("rabbitmqctl add_user app @@"),
    template("openssl pkcs12 -passout pass:@@ -export"),
    template('echo "@@" > /run/db_password'),
    template('proxy_set_header Authorization "Basic @@";'),
    template('{{ $password := "@@" }}x = {{ $password }}'),
    template('x = {{ envOrDefault "DB_PASSWORD" "@@" }}'),
    template('password = {{ if env "X" }}{{ key "a" }}{{ else }}@@{{ end }}'),
    template('{{ with secret "kv/a" }}token={{ .Data.x }}@@{{ end }}'),
    template('{{ with secret "auth/login" "password=@@" }}{{ end }}'),
    template("{{/* password: @@ */}}x"),
    template('token=[[ or (env "T") "@@" ]]', more='left_delimiter="[["\nright_delimiter="]]"'),
    template("password = @@ {{ broken"),
    template("@@", "local/api-token.txt"),
    args("-a", "@@", "ping", command="/usr/bin/redis-cli"),
    args("--db-password=two words @@"),
    args("server", "-dev", "-dev-root-token-id=@@"),
    args("server", "-dev-root-token-id", "@@"),
    args("-Djavax.net.ssl.keyStorePassword=@@"),
    args("--header", "X-Api-Key: @@"),
    args("-c", "export TOKEN='@@'; run"),
    tag("traefik.http.middlewares.a.headers.customrequestheaders.X-Auth-Token=@@"),
    tag("traefik.http.middlewares.a.basicauth.users=a:b,admin:@@"),
    tag("traefik.http.middlewares.a.digestAuth.users=admin:realm:@@"),
    tag("traefik.http.routers.a.rule=Host(`a.test`) && Header(`X-Api-Key`, `@@`)"),
    tag("traefik.http.routers.a.rule=HeadersRegexp(`Authorization`,`Bearer @@`) || Path(`/`)"),
    tag('traefik.http.routers.a.rule=Query( "token" , "@@" )'),
    tag("traefik.http.routers.a.rule=Query(`token=@@`) && Path(`/`)"),
    tag("traefik.http.routers.a.rule=Header(X-Token, @@"),
    job(config=IMAGE + 'labels = [{ name = "token", value = "@@" }]'),
    job(config=IMAGE + 'mount {\nvolume_options {\no = "addr=h,password=@@"\n}\n}'),
]
BY_SHAPE = [
    value("glpat-@@0123456789"),
    value("https://@@@sentry.test/4"),
    value("https://chat.test/hooks/@@"),
    value("x8Kq2LmZ9vBn4Rt@@"),
    value("admin:{SHA}@@="),
    env("ALERT_WEBHOOK_URL", "https://alerts.test/in/@@"),
    template("key = @@"),
    template("@@", "secrets/a"),
    template("-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4\n\n@@\n-----END EC PRIVATE KEY-----"),
    args("-p", "@@"),
    value("@@"),
    env("TOKEN_NAME"),
    env("app.tokens.github.ci.main", "a-b-c-@@"),
    env("AUTH_HEADER"),
    env("COOKIE_SETTING"),
]
HARMLESS_NAMES = """MAX_TOKENS TOKEN_EXPIRY_SECONDS AUTH_PORT PASSWORD_HASH_ROUNDS COOKIE_DOMAIN
    SESSION_COOKIE_NAME JWT_ISSUER OAUTH_CLIENT_ID SECRET_NAME VAULT_TOKEN_PATH PUBLIC_KEY
    ROUTING_KEY KEYSPACE PASSENGER_POOL TOKENIZER_THREADS AUTH_RETRY_DELAY WEBHOOK_PORT COMPASS
    KEY_SIZE SECRETS_BACKEND AUTH_LDAP_BASE COUNTRY_CODE RANDOM_SEED"""
HARMLESS = [
    *map(env, HARMLESS_NAMES.split()),
    job(config='image = "registry.test:5000/team/secret:@@"'),
    job(config='image = "Registry.test/token:v@@-RC1"'),
    job(config=IMAGE + 'volumes = ["secrets/token:/etc/@@/token", "local/key:/k"]'),
    env("TLS_KEY", "/etc/tls/@@.pem"),
    env("DB_PASSWORD", "${NOMAD_SECRETS_DIR}/db-@@"),
    env("DATABASE_DSN", "postgres://app:s3cr3tpw@db:@@/shop"),
    value("host=db password=s3cr3tpw port=@@"),
    value("Server=db,@@;User Id=u;Password=s3cr3tpw"),
    args("--resolver=letsencrypt", "serve-@@", "site_auth", "other-@@"),
    tag("traefik.http.routers.auth.rule=Host(`@@.test`)"),
    value("http://h:8080/users/me@@@example.test"),
    value("git@git.test:team/repo-@@.git"),
    value("https://h/a?token=s3cr3tpw&version=@@"),
    template("location / {\n  proxy_pass http://auth:@@;\n  auth_request /auth;\n}"),
    template("auth_basic_user_file /etc/@@;"),
    template("[auth]\nlogin_days = @@\n[auth.github]\nenabled = true"),
    template("[secrets]\ndb = s3cr3tpw\n[server]\nport = @@"),
    template("password: |\n  s3cr3tpw\nworkers: @@"),
    template("- password: |\n    s3cr3tpw\n  user: app@@"),
    template('tokens {\n  agent = "s3cr3tpw"\n}\nnode = "n@@"'),
    template('{"password": "s3cr3tpw", "host": "db@@"}'),
    template("db: {password: s3cr3tpw, pool: @@}"),
    template('<db password="s3cr3tpw" pool="@@"/>'),
    template("# The token is renewed every @@ seconds"),
    template('echo "waiting for the secret number @@"'),
    template("PGPASSWORD=$DB_PASSWORD psql -p @@"),
    template("TOKEN=$(cat /secrets/token-@@)"),
    template("mysql -h db -P @@ -p shop"),
    template('PASSWORD={{ with secret (printf "kv/%s/@@" (env "E")) }}{{ .Data.pw }}{{ end }}'),
    template('TOKEN={{ keyOrDefault "app/@@/token" "" }}'),
    template('url = postgres://u:{{ key "pw" }}@db:@@/x'),
    template("image: vault-token:@@"),
    template('token=[[ key "a/@@" ]]', more='left_delimiter="[["\nright_delimiter="]]"'),
    template("auth_request /oauth2/auth;\nlisten @@;"),
    args("-prometheus-data-path", "data-@@"),
    template("location /secret {\n  root /srv/@@;\n}"),
    template('mosquitto_passwd -b /etc/@@ "$USER" "$PASSWORD"'),
    value("sha256:0b3573f8a7cb5b5f587df68eb28c3eb7@@"),
    template("relabel:\n  - key: zone-@@\n"),
    template("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIx8Kq2LmZ9vBn4Rt@@ me"),
    args("--password-stdin", "--port", "@@"),
    args("-p", "@@:80", "-u", "1000:1000"),
    args("--auth", "none", "--secret-ttl", "@@s"),
    args("--token", "s3cr3tpw", "serve-@@"),
    tag("traefik.http.services.token.loadbalancer.server.port=@@"),
    tag("traefik.http.routers.a.rule=Header(`X-Token`, `s3cr3tpw`) && Path(`/@@`)"),
    tag("traefik.http.routers.a.rule=Host(`my-token`, `@@.test`)"),
    tag("urlprefix-/auth/@@ strip=/auth"),
]


def numbered(cases):
    return [pytest.param(case, id=str(number)) for number, case in enumerate(cases)]


def assert_withheld(text, *secrets):
    old, new = (text.replace("@@", secret) for secret in secrets)
    changed = planned(old, new)
    assert any(change.masked for change in changed.changes), changed.rendered
    assert "masked" in changed.rendered
    for reply in (changed, planned(job(), new), planned(old, job()), planned(None, new)):
        assert not any(secret in everything(reply) for secret in secrets), reply.rendered


@pytest.mark.parametrize("text", numbered(BY_PLACE))
def test_a_secret_is_withheld_for_its_place(text):
    assert_withheld(text, "walnut", "quince")


@pytest.mark.parametrize("text", numbered(BY_PLACE + BY_SHAPE))
def test_a_random_secret_is_withheld(text):
    assert_withheld(text, "r7Qm2xKd91LpWz", "T4hv8NcY03sJfa")


@pytest.mark.parametrize("text", numbered(HARMLESS))
def test_a_harmless_edit_is_shown(text):
    rendered = planned(text.replace("@@", "7301"), text.replace("@@", "7402")).rendered
    assert "7301" in rendered, rendered
    assert "7402" in rendered
    assert "s3cr3tpw" not in rendered


@pytest.mark.parametrize("text", numbered(HARMLESS))
def test_failing_closed_withholds_it_all_the_same(text):
    reply = planned(text.replace("@@", "730111"), text.replace("@@", "740222"), masking=CLOSED)
    assert reply.changes[0].masked
    assert "730111" not in everything(reply)
    assert "740222" not in everything(reply)
