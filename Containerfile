FROM python:3.15-slim

COPY . /tmp/livefit
RUN pip install --no-cache-dir -c /tmp/livefit/requirements/base.txt "/tmp/livefit[mqtt]" \
    && rm -r /tmp/livefit \
    && useradd --uid 10001 --create-home livefit \
    && install -d -o livefit /data /var/cache/livefit

USER 10001
ENV LIVEFIT_DATA=/data NUMBA_CACHE_DIR=/var/cache/livefit
# The kernels are for the processor that builds the image. On another, the server compiles them anew.
RUN livefit compile

# An address that others can reach needs TLS and tokens, or LIVEFIT_INSECURE=1.
ENV LIVEFIT_LISTEN=0.0.0.0:7411 LIVEFIT_HTTP=0.0.0.0:7412
EXPOSE 7411 7412
VOLUME /data
ENTRYPOINT ["livefit"]
CMD ["serve"]
