# toolcell and one project, with its plugins already compiled. See docs/replicas.md.
#
#   docker build -f deploy/Dockerfile --build-context project=PATH/TO/PROJECT -t toolcell-project:1 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --profile dist --bin toolcell

# --build-context puts the project in the place of this stage.
FROM scratch AS project

# The project's credentials stay behind in this stage, of which the image has no layer.
FROM build AS export
COPY --from=project . /tmp/project
RUN /src/target/dist/toolcell project:export --project-root /tmp/project /opt/project

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home toolcell \
    && install -d -o toolcell -g toolcell /opt/toolcell /var/lib/toolcell
COPY --from=build /src/target/dist/toolcell /usr/local/bin/toolcell
COPY --from=export --chown=10001:10001 /opt/project /srv/project
USER 10001:10001
WORKDIR /srv/project

# Only plugins, the records of their sources and signatures, their code and the key that seals it are kept, so that
# starting never overwrites state on a lasting volume. The secret is optional: a registry's login, which no layer keeps.
RUN --mount=type=secret,id=docker-config,target=/run/secrets/config.json,uid=10001 \
    DOCKER_CONFIG=/run/secrets TOOLCELL_HOME=/opt/toolcell toolcell plugin:sync --locked --trust \
    && find /opt/toolcell/data -mindepth 1 -maxdepth 1 \
        ! -name plugins ! -name sources ! -name verified ! -name cache.key -exec rm -r {} +

# The one writable directory. The code is copied there, so that a CPU which it does not suit can compile its own.
ENV TOOLCELL_HOME=/var/lib/toolcell
VOLUME /var/lib/toolcell
EXPOSE 8080
ENTRYPOINT ["sh", "-c", "cp -R /opt/toolcell/. \"$TOOLCELL_HOME\" && exec toolcell \"$@\"", "toolcell"]
CMD ["mcp:serve", "--http", "0.0.0.0:8080", "--locked", "--trust", "--log-json", "--audit-stdout"]
