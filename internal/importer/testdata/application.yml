# 归档服务
server:
  port: 8090
spring:
  application:
    name: archive
archive:
  source-type: mysql
  mysql:
    url: jdbc:mysql://db.internal:3307/wfchat?characterEncoding=utf8&serverTimezone=Asia/Shanghai
    username: reader
    password: p@ss/w:rd
  clickhouse:
    url: jdbc:clickhouse:http://ch.internal:8123/wfchat
    username: default
    password: ${CH_PASSWORD:0123}
  task:
    enabled: true
    quiet-time-start: 22:00
    quiet-time-end: "06:00"
    batch-size: 500
    sync-history-days: 365
im:
  admin-url: http://im.internal:18080
  secret: 012345
