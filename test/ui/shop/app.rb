# The shop's Sidekiq jobs. The services "mailer" and "reports" both load this file.
require "sidekiq"

Redis.silence_deprecations = true

class ReceiptMail
  include Sidekiq::Worker

  def perform(order, request_id)
    sleep 0.02
    logger.info "sent the receipt of order #{order} request_id=#{request_id}"
  end
end

class SalesReport
  include Sidekiq::Worker

  def perform(name, seconds)
    sleep seconds
    logger.info "built the report #{name}"
  end
end
